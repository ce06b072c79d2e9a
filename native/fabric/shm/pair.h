#pragma once

#include <memory>

#include "fabric/shm/inbound.h"

namespace sdp::shm {

// A queue pair in one slot of a link. A send is built where the peer will read it, so it is complete at once.
class Pair final : public QueuePair {
 public:
  Pair(std::shared_ptr<Link> link, uint32_t slot, Slot& shared, uint32_t generation, const Address& local,
       const Address& peer);
  ~Pair() override;

  // Raises whatever has happened. `theirs` is empty until the peer has come to this generation.
  void examine(const Progress& theirs, const Failure& linkFailure);

  // Its turn has come, after beginSend() found no room in the arena.
  void onRoom();

  // Client: what keeps other clients from its port. Either may be empty.
  void holdPort(std::unique_ptr<ClientPorts::Lease> port, Descriptor addressClaim);

  // Server: the client's request, and the addresses that the listener gave it.
  Handshake readHandshake() const;
  void admit(const Address& local, const Address& peer, std::unique_ptr<ClientPorts::Lease> port);
  void refuse(Refusal refusal);

  void connect(Bytes request) override;
  Failure open(QueuePairEvents& events) override;
  void accept(Bytes reply) override;
  void reject(Cause cause) override;

  Address localAddress() const override { return local_; }
  Address peerAddress() const override { return peer_; }
  Tuning tuning() const override { return {}; }

  Failure allocate(uint32_t size, Buffer& buffer) override { return inbound_.allocate(size, buffer); }
  void release(Buffer buffer) override { inbound_.release(buffer); }
  bool sharesMemory() override { return link_->peerHasArena(); }
  void discardMessage(Buffer& buffer) override { inbound_.discardMessage(buffer); }
  void park(Buffer& buffer, Bytes& contents) override { inbound_.park(buffer, contents); }
  void postReceive(Buffer buffer) override { inbound_.post(buffer); }

  MutableBytes beginSend(uint32_t least, uint32_t wanted) override;
  void commitSend() override;
  void flush() override {}
  bool drained() override { return true; }

  // No Reads: pulling from another process costs the reader more than both copies (docs/performance.md).
  std::optional<RemoteRange> expose(Bytes) override { return std::nullopt; }
  void revoke() override {}
  void postRead(Buffer into, uint32_t, RemoteRange) override;

  // The link's socket closes as soon as the peer dies.
  void probe() override {}
  void setReadMark(std::optional<uint32_t> readMark) override;

 private:
  enum class State : uint8_t { kRouting, kIdle, kHandshaking, kEstablished, kClosed };

  void publish(uint32_t flags);
  void sendHandshake(Bytes privateData);
  void establish();
  void receive();
  void fail(Failure failure);
  void close(const Failure& failure, std::optional<uint32_t> readMark = std::nullopt);

  std::shared_ptr<Link> link_;
  Half& own_;
  const Half& theirs_;
  QueuePairEvents* events_ = nullptr;
  Progress progress_;
  Address local_;
  Address peer_;
  std::unique_ptr<ClientPorts::Lease> port_;
  Descriptor addressClaim_;
  Failure failure_;
  Inbound inbound_;
  RoomQueue::Turn turn_;
  uint32_t slot_;
  uint32_t sentCount_ = 0;
  uint32_t peerPostedCount_ = 0;  // as last read
  State state_;
  bool admitted_ = false;
};

Endpoint toEndpoint(const Address& address);
Address toAddress(const Endpoint& endpoint);

}  // namespace sdp::shm
