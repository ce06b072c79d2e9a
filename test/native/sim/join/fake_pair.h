#pragma once

#include <cerrno>
#include <deque>

#include "fabric/side_channel.h"
#include "sim/join/process.h"

namespace sdp::testing::joining {

// What lies between the two ends of a queue pair. As on shm, each has a ring, which its program polls, and a
// control socket, which wakes its background thread. Neither keeps its order with the other.
struct Wire {
  enum class Kind : uint8_t { kMessage, kNudge, kAccept, kHandBack, kClose };
  struct Packet {
    Kind kind;
    std::vector<std::byte> bytes{};
  };
  struct End {
    std::deque<Packet> ring;
    std::deque<Packet> control;
    Position position;  // as the other end sees it
    bool alerted = false;
    bool closed = false;
  };

  std::array<End, 2> ends;
  std::optional<std::vector<std::byte>> request;
};

class FakePair final : public QueuePair, public SideChannel {
 public:
  using Kind = Wire::Kind;

  // `self` points to this for as long as it lives.
  FakePair(Process& process, std::shared_ptr<Wire> wire, FakePair*& self)
      : process_(process), wire_(std::move(wire)), self_(self) {
    process_.check(std::exchange(self_, this) == nullptr, "a stream's queue pair goes with it");
  }
  ~FakePair() override {
    process_.mayBePreempted();
    if (sideEvents_ != nullptr) sideEvents_->onDetached();
    process_.run.check(unread_.empty(), "every message is given back");
    publish();
    post(far().ring, {Kind::kClose});
    near().closed = true;
    if (near().alerted) post(far().control, {Kind::kNudge});
    self_ = nullptr;
  }

  void connect(Bytes request) override { wire_->request.emplace(request.begin(), request.end()); }
  Failure open(QueuePairEvents& events, const Tuning& /*tuning*/) override {
    events_ = &events;
    return {};
  }
  void accept(Bytes reply) override {
    connected_ = true;
    post(far().control, {Kind::kAccept, {reply.begin(), reply.end()}});
  }
  void reject(Cause /*cause*/) override { post(far().control, {Kind::kClose}); }
  void setEvents(QueuePairEvents& events) override { events_ = &events; }
  Address localAddress() const override { return {}; }
  Address peerAddress() const override { return {}; }

  Failure allocate(uint32_t size, Buffer& buffer) override {
    buffer = {nullptr, size};
    return {};
  }
  void release(Buffer buffer) override { discardMessage(buffer); }
  bool sharesMemory() override { return true; }
  void discardMessage(Buffer& buffer) override { unread_.erase(std::exchange(buffer.data, nullptr)); }
  void postReceive(Buffer buffer) override {
    discardMessage(buffer);
    posted_.push_back(buffer.size);
  }

  MutableBytes beginSend(uint32_t /*least*/, uint32_t wanted) override {
    const bool isShort = wanted > kNeverShort && process_.run.random.percent(process_.run.shortagePercent);
    starved_ = starved_ || isShort;
    if (!connected_ || isShort) return {};
    return unflushed_.emplace_back(wanted);
  }
  void commitSend() override {}
  void flush() override {
    if (unflushed_.empty()) return;
    process_.mayBePreempted();
    process_.trace("  flush", std::ssize(unflushed_), std::ssize(unflushed_[0]));
    for (auto& message : std::exchange(unflushed_, {}))
      post(far().ring, {Kind::kMessage, std::move(message)});
  }
  bool drained() override { return true; }

  SideChannel* sideChannel() override { return this; }
  void setEvents(SideChannelEvents* events) override { sideEvents_ = events; }
  Position& own() override {
    process_.mayBePreempted();
    return own_;
  }
  const Position& peer() const override {
    static const Position none;
    process_.mayBePreempted();
    return connected_ || closed_ ? far().position : none;
  }
  void refresh() override {
    process_.mayBePreempted();
    pollRing();
    onNews();
  }
  void nudge() override { signal(far().ring, {Kind::kNudge}); }
  void alert() override {
    signal(far().control, {Kind::kNudge});
    far().alerted = true;
    if (far().closed) post(near().control, {Kind::kNudge});
  }
  void handBack() override {
    Wire::Packet packet{Kind::kHandBack};
    static std::array<std::byte, 20'000> part;
    for (size_t size = part.size(); size == part.size();) {
      size = sideEvents_->copyHandBack(packet.bytes.size(), part);
      packet.bytes.insert(packet.bytes.end(), part.begin(), part.begin() + static_cast<ptrdiff_t>(size));
    }
    process_.count("hand-backs of bytes", !packet.bytes.empty());
    signal(far().control, std::move(packet));
  }

  // The rest is for the simulator.
  bool ringHasNews() const { return connected_ && !near().ring.empty(); }
  bool controlHasNews() const { return !closed_ && !near().control.empty(); }
  void pollRing() {
    while (ringHasNews()) handle(near().ring);
  }
  void pollControl() {
    if (near().control.front().kind == Kind::kClose) pollRing();
    if (controlHasNews()) handle(near().control);
    pollRing();
  }
  // Whenever its process is set aside. So what a killed one goes on to write is never seen.
  void publish() {
    if (!process_.dead) near().position.assign(own_);
  }
  void onKilled() { far().control.push_back({Kind::kClose}); }

 private:
  // These lie in the ring itself.
  static constexpr uint32_t kNeverShort = 112;

  Wire::End& near() const { return wire_->ends[process_.index]; }
  Wire::End& far() const { return wire_->ends[1 - process_.index]; }
  void post(std::deque<Wire::Packet>& queue, Wire::Packet packet) {
    if (!process_.dead) queue.push_back(std::move(packet));
  }
  void signal(std::deque<Wire::Packet>& queue, Wire::Packet packet) {
    process_.mayBePreempted();
    if (connected_) post(queue, std::move(packet));
  }
  void onNews() {
    if (std::exchange(starved_, false) && connected_) events_->onSendProgress();
  }

  void handle(std::deque<Wire::Packet>& queue) {
    auto [kind, bytes] = std::move(queue.front());
    queue.pop_front();
    process_.trace(&queue == &near().ring ? "  from the ring" : "  from the control socket",
                   static_cast<int>(kind), std::ssize(bytes));
    onNews();
    if (kind == Kind::kMessage) return onMessage(std::move(bytes));
    if (kind == Kind::kAccept) {
      connected_ = true;
      return events_->onEstablished(bytes);
    }
    if (kind == Kind::kClose) {
      connected_ = false;
      closed_ = true;
      events_->onClosed({Cause::kBroken, ECONNRESET});
    }
    if (sideEvents_ == nullptr) return;
    if (kind == Kind::kNudge) sideEvents_->onNudge();
    if (kind == Kind::kHandBack) {
      sideEvents_->onHandedBack(Bytes(bytes).first(bytes.size() / 2), false);
      sideEvents_->onHandedBack(Bytes(bytes).subspan(bytes.size() / 2), true);
    }
    if (kind == Kind::kClose) std::exchange(sideEvents_, nullptr)->onDetached();
  }

  void onMessage(std::vector<std::byte> bytes) {
    process_.run.check(!posted_.empty() && bytes.size() <= posted_.front(), "each message finds a buffer");
    process_.run.moves++;
    const Buffer buffer{bytes.data(), posted_.front()};
    const auto length = static_cast<uint32_t>(bytes.size());
    posted_.pop_front();
    unread_.emplace(buffer.data, std::move(bytes));
    events_->onReceive(buffer, length);
  }

  Process& process_;
  std::shared_ptr<Wire> wire_;
  FakePair*& self_;
  QueuePairEvents* events_ = nullptr;
  SideChannelEvents* sideEvents_ = nullptr;
  Position own_;
  std::deque<uint32_t> posted_;
  std::vector<std::vector<std::byte>> unflushed_;
  std::map<std::byte*, std::vector<std::byte>> unread_;
  bool connected_ = false;
  bool closed_ = false;
  bool starved_ = false;
};

}  // namespace sdp::testing::joining
