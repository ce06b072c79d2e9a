#pragma once

#include <doctest/doctest.h>

#include <deque>
#include <utility>

#include "sdp/channel.h"
#include "sdp/settings.h"

namespace sdp::testing {

// A queue pair with nobody at the other end, for testing one half of a connection alone.
class RecordingPair final : public QueuePair {
 public:
  Failure allocate(uint32_t size, Buffer& buffer) override {
    if (refusesMemory) return {Cause::kLockedMemory, ENOMEM};
    buffer = {memory_.emplace_back(size).data(), size};
    return {};
  }
  void postReceive(Buffer buffer) override { posted.push_back(buffer); }
  MutableBytes beginSend(uint32_t, uint32_t wanted) override {
    room_.resize(wanted);
    return room_;
  }
  void commitSend() override { REQUIRE(decodeMessage(room_, sent.emplace_back())); }

  void connect(Bytes) override {}
  Failure open(QueuePairEvents&, const Tuning&) override { return {}; }
  void accept(Bytes) override {}
  void reject(Cause) override {}
  Address localAddress() const override { return {}; }
  Address peerAddress() const override { return {}; }
  void release(Buffer) override {}
  void flush() override {}
  bool drained() override { return true; }

  std::deque<Buffer> posted;
  std::vector<Message> sent;
  bool refusesMemory = false;

 private:
  std::deque<std::vector<std::byte>> memory_;
  std::vector<std::byte> room_;
};

struct OneHalf {
  OneHalf() {
    auto owned = std::make_unique<RecordingPair>();
    pair = owned.get();
    channel.attach(std::move(owned));
  }

  // The header of the peer's next message, which acknowledges everything and grants `credits`.
  Header next(Mid mid, uint16_t credits, uint32_t payload = 0) const {
    const Credits& state = channel.credits();
    return {mid, credits, payloadOffset(mid) + payload, state.lastReceived() + 1, state.lastSent()};
  }

  Budget budget;
  Counters counters;
  Settings settings;
  Channel channel{counters};
  RecordingPair* pair;
};

}  // namespace sdp::testing
