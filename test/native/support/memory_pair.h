// The inside of the in-memory fabric. Tests include memory_fabric.h instead.
#pragma once

#include <array>
#include <cerrno>

#include "support/memory_fabric.h"

namespace sdp::testing {

class MemoryListener final : public Listener {
 public:
  MemoryListener(MemoryFabric& fabric, ListenOptions options, ListenerEvents& events);
  ~MemoryListener() override;

  uint16_t port() const override { return options.local.port; }
  std::vector<Address> addresses() const override;
  bool takes(const Address& destination) const;

  MemoryFabric& fabric;
  ListenOptions options;
  ListenerEvents& events;
};

// A message is built straight in the peer's posted buffer. What travels, or is lost, is its completion.
class MemoryPair final : public QueuePair, public RdmaOperations {
 public:
  MemoryPair(MemoryFabric& fabric, const DialOptions& options, const Address& local, QueuePairEvents& events);
  // The accepting end, which has no fabric until it arrives.
  MemoryPair(MemoryPair& dialler, Bytes request);
  ~MemoryPair() override;

  void connect(Bytes request) override;
  Failure open(QueuePairEvents& events, const Tuning& tuning) override;
  void accept(Bytes reply) override;
  void reject(Cause cause) override;
  Address localAddress() const override { return local_; }
  Address peerAddress() const override { return remote_; }
  RdmaOperations* rdma() override { return this; }
  Tuning tuning() const override { return tuning_; }

  Failure allocate(uint32_t size, Buffer& buffer) override;
  void release(Buffer buffer) override;
  void postReceive(Buffer buffer) override;
  MutableBytes beginSend(uint32_t least, uint32_t wanted) override;
  void commitSend() override;
  void flush() override;
  bool drained() override;
  std::optional<RemoteRange> expose(Bytes bytes) override;
  void revoke() override;
  void postRead(Buffer into, uint32_t length, RemoteRange from) override;
  void probe() override;
  bool keepSends() override { return keeping_ = true; }
  void limitKeptSends(size_t most) override { mostKept_ = most; }
  void forEachKeptSend(const std::function<void(Bytes)>& visit) override;
  void disconnect() override { breakWith({Cause::kBroken, ECONNRESET}); }
  void setEvents(QueuePairEvents& events) override;

 private:
  friend MemoryFabric;
  friend MemoryNetwork;

  enum class State : uint8_t { kRouting, kRouted, kConnecting, kRequested, kOpen, kAccepted, kUp, kClosed };
  enum class Use : uint8_t { kFree, kHeld, kPosted };
  // What the hardware and the connection manager can do next, as bits.
  enum Move : uint8_t { kDeliver = 1, kAcknowledge = 2, kRead = 4, kSignal = 8, kClose = 16, kTimeOut = 32 };
  enum Event : uint8_t { kSetUp = 1, kReceived = 2, kReadDone = 4, kSendsDone = 8, kEnded = 16 };
  enum class Signal : uint8_t { kNone, kOnItsWay, kArrived };

  struct Owned {
    Buffer buffer;
    Use use;
  };
  struct Posted {
    Buffer buffer;
    uint32_t length;
    RemoteRange from;
  };

  void arrive(const MemoryListener& listener);
  void signal(Signal& which);
  void closeWith(Failure failure);
  void breakWith(Failure failure);
  void leave(Death how);
  bool pathCut() const {
    return !network_.cut_.empty() && (network_.isCut(local_) || network_.isCut(remote_));
  }
  void violate(Rule rule, const char* what);
  bool broken() const { return closing_ == Signal::kArrived; }
  bool mayPost(const char* what);

  bool change(const Buffer& buffer, Use from, Use to);
  void freeBuffer(Owned& owned);

  uint32_t moves() const;
  void move(Move move);
  void settle();
  void deliver(uint64_t count);
  void serveRead();

  uint32_t events() const;
  bool raise();
  void raise(Event event);

  MemoryNetwork& network_;
  MemoryFabric* fabric_ = nullptr;
  MemoryPair* peer_ = nullptr;
  QueuePairEvents* events_ = nullptr;
  State state_;
  Address local_;
  Address remote_;
  Tuning tuning_;
  std::vector<std::byte> privateData_;
  Signal setUp_ = Signal::kNone;  // the route, or the establishment
  Signal closing_ = Signal::kNone;
  Failure failure_;
  bool peerVanished_ = false;
  bool probing_ = false;
  bool wantsProgress_ = false;
  bool keeping_ = false;
  std::vector<std::vector<std::byte>> kept_;  // those not yet reaped
  size_t mostKept_ = SIZE_MAX;

  std::vector<Owned> owned_;  // by token
  std::vector<uint32_t> freeTokens_;
  Bytes exposed_;
  uint32_t key_ = 0;
  std::optional<uint32_t> room_;

  // In each of these, a count never exceeds the one before it.
  struct {
    uint64_t posted = 0, flushed = 0, claimed = 0, arrived = 0, raised = 0;
    std::array<Posted, kMaxPostedReceives> ring;
  } receives_;
  struct {
    uint64_t committed = 0, flushed = 0, delivered = 0, acknowledged = 0, reaped = 0;
    uint64_t signalled = 0;  // none after this completes yet
  } sends_;
  struct {
    uint64_t posted = 0, flushed = 0, served = 0, raised = 0;
    std::array<Posted, kMaxReadsInFlight> ring;
  } reads_;
};

inline void MemoryPair::deliver(uint64_t count) {
  if (count == 0) return;
  sends_.delivered += count;
  peer_->receives_.arrived += count;
  // A message can overtake the connection manager's news, and then stands in for it.
  if (peer_->state_ == State::kAccepted) peer_->setUp_ = Signal::kArrived;
  peer_->fabric_->wake();
}

}  // namespace sdp::testing
