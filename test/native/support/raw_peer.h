#pragma once

#include <algorithm>
#include <utility>

#include "sdp/hello.h"
#include "support/pattern.h"
#include "support/require.h"

namespace sdp::testing {

// A peer that sends exactly what a test tells it to, right or wrong, and records what it gets.
class RawPeer final : public QueuePairEvents, public ListenerEvents {
 public:
  explicit RawPeer(Hello hello = {16, 2064, kAllFeatures}) : hello_(std::move(hello)) {}

  void dial(Fabric& fabric, const Address& address, const Address& from = {}) {
    pair = fabric.dial({.peer = address, .local = from, .tuning = kReads}, *this).value;
  }
  void listen(Fabric& fabric, const Address& address) {
    listener = fabric.listen({.local = address, .backlog = 1, .tuning = kReads}, *this).value;
  }

  // The header that an honest peer would send next.
  Header header(Mid mid, size_t payload = 0) const {
    const uint32_t length = std::max(payloadOffset(mid), kHeaderSize) + payload;
    return {mid, posted_, length, sent_ + 1, received.empty() ? 0 : received.back().header.mseq};
  }

  // The payload continues the pattern. The message lasts until the next call.
  MutableBytes encodeInPlace(const Header& header, const Extension& extension, size_t payload) {
    const size_t offset = std::max(payloadOffset(header.mid), kHeaderSize);
    if (scratch_.size() < offset + payload) scratch_.resize(offset + payload);
    const MutableBytes message(scratch_.data(), offset + payload);
    encodeMessage(header, extension, message);
    std::copy_n(pattern(std::exchange(written, written + payload), payload).data(), payload,
                message.data() + offset);
    return message;
  }
  std::vector<std::byte> encode(const Header& header, const Extension& extension = {}, size_t payload = 0) {
    const Bytes message = encodeInPlace(header, extension, payload);
    return {message.begin(), message.end()};
  }

  void send(Bytes message) {
    if (!established) return;
    const MutableBytes room = pair->beginSend(std::min<size_t>(message.size(), 64), message.size());
    if (room.data() == nullptr) return;
    std::copy_n(message.data(), message.size(), room.data());
    pair->commitSend();
    pair->flush();
    sent_++;
  }
  void send(Mid mid, const Extension& extension = {}, size_t payload = 0) {
    send(encodeInPlace(header(mid, payload), extension, payload));
  }
  // A client's Resume stands outside the sequence.
  void sendOpening(Bytes message) {
    const uint32_t before = sent_;
    send(message);
    sent_ = before;
  }
  void sendData(size_t payload) { send(Mid::kData, {}, payload); }

  uint32_t credits() const {
    if (received.empty()) return theirHello->bufs - sent_;
    return received.back().header.bufs - (sent_ - received.back().header.mseqAck);
  }
  size_t count(Mid mid) const {
    return std::ranges::count(received, mid, [](const Message& message) { return message.header.mid; });
  }
  Message last(Mid mid) const {
    for (size_t i = received.size(); i-- > 0;) {
      if (received[i].header.mid == mid) return received[i];
    }
    return {};
  }

  std::optional<std::vector<std::byte>> privateData;  // in place of a true Hello or HelloAck
  uint16_t keepPosted = UINT16_MAX;                   // fewer than at first plays a stalled reader
  std::unique_ptr<Listener> listener;
  std::unique_ptr<QueuePair> pair;
  std::optional<Hello> theirHello;
  std::vector<std::byte> theirReply;
  std::vector<Message> received;
  std::optional<Failure> closed;
  uint64_t written = 0;
  bool established = false;

 private:
  static constexpr Tuning kReads{.responderResources = 4, .initiatorDepth = 4};

  void postReceives() {
    for (Buffer buffer; posted_ < std::min(hello_.bufs, keepPosted); posted_++) {
      require(!pair->allocate(hello_.bufferSize, buffer), "the raw peer gets its buffers");
      pair->postReceive(buffer);
    }
  }

  void onRouted() override {
    postReceives();
    const auto request = encodeShortHello(hello_, {});
    pair->connect(privateData ? Bytes(*privateData) : request);
  }
  void onRequest(std::unique_ptr<QueuePair> request, Bytes data) override {
    if (pair || request->open(*this, kReads)) return;
    pair = std::move(request);
    theirHello = decodeHello(data);
    postReceives();
    const auto reply = encodeHelloAck(hello_);
    pair->accept(privateData ? Bytes(*privateData) : reply);
  }
  void onEstablished(Bytes reply) override {
    established = true;
    theirReply.assign(reply.begin(), reply.end());
    if (!reply.empty()) theirHello = decodeHelloAck(reply);
  }
  void onReceive(Buffer buffer, uint32_t length) override {
    require(decodeMessage({buffer.data, length}, received.emplace_back()),
            "the core's messages are well formed");
    if (posted_ <= keepPosted) {
      pair->postReceive(buffer);
    } else {
      pair->release(buffer);
      posted_--;
    }
    postReceives();
  }
  void onRead(Buffer buffer) override { pair->release(buffer); }
  void onSendProgress() override {}
  void onClosed(const Failure& failure) override { closed = failure; }

  Hello hello_;
  std::vector<std::byte> scratch_;
  uint32_t sent_ = 0;
  uint16_t posted_ = 0;
};

}  // namespace sdp::testing
