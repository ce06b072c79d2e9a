#pragma once

#include <array>
#include <memory>

#include "fabric/shm/link.h"

namespace sdp::shm {

// A queue pair in one slot of a link. A send is built in the peer's posted buffer, so it is complete at once.
class Pair final : public QueuePair {
 public:
  Pair(std::shared_ptr<Link> link, uint32_t slot, Slot& shared, uint32_t generation, const Address& local,
       const Address& peer);
  ~Pair() override;

  // Raises whatever has happened. `theirs` is empty until the peer has come to this generation.
  void examine(const Progress& theirs, const Failure& linkFailure);

  // Server: the client's request, and the addresses that were made of it.
  Handshake readHandshake() const;
  void admit(const Address& local, const Address& peer);
  void refuse(Refusal refusal);

  void connect(Bytes request) override;
  Failure open(QueuePairEvents& events) override;
  void accept(Bytes reply) override;
  void reject(Cause cause) override;

  Address localAddress() const override { return local_; }
  Address peerAddress() const override { return peer_; }
  Tuning tuning() const override { return {}; }

  Failure allocate(uint32_t size, Buffer& buffer) override { return link_->pool().allocate(size, buffer); }
  void release(Buffer buffer) override { link_->pool().release(buffer); }
  void postReceive(Buffer buffer) override;

  MutableBytes beginSend(uint32_t least, uint32_t wanted) override;
  void commitSend() override;
  void flush() override {}
  bool drained() override { return true; }

  // No Reads: pulling from another process costs the reader more than both copies (docs/performance.md).
  std::optional<RemoteRange> expose(Bytes) override { return std::nullopt; }
  void revoke() override {}
  void postRead(Buffer into, uint32_t, RemoteRange) override;

  // The link's socket tells of a death at once.
  void probe() override {}
  void setWill(std::optional<uint32_t> will) override;

 private:
  enum class State : uint8_t { kRouting, kIdle, kHandshaking, kEstablished, kClosed };

  void publish(uint32_t flags);
  void sendHandshake(Bytes privateData);
  void establish();
  void receive();
  void breakOff(Failure failure);
  void close(const Failure& failure, std::optional<uint32_t> will = std::nullopt);

  std::shared_ptr<Link> link_;
  Half& own_;
  const Half& theirs_;
  QueuePairEvents* events_ = nullptr;
  Progress progress_;
  Address local_;
  Address peer_;
  Failure failure_;
  std::array<Buffer, kMaxPostedReceives> posted_;
  uint32_t slot_;
  uint32_t postedCount_ = 0;
  uint32_t receivedCount_ = 0;
  uint32_t sentCount_ = 0;
  uint32_t peerPostedCount_ = 0;  // as last read
  State state_;
  bool admitted_ = false;
};

Endpoint toEndpoint(const Address& address);
Address toAddress(const Endpoint& endpoint);

}  // namespace sdp::shm
