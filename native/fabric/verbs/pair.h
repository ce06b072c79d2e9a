// One end of a connection. pair_setup.cc makes and ends it; pair_data.cc moves its messages.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include <optional>

#include "fabric/verbs/exposure.h"
#include "fabric/verbs/host.h"
#include "fabric/verbs/loopback.h"
#include "fabric/verbs/receive_queue.h"
#include "fabric/verbs/send_queue.h"

namespace sdp::verbs {

class Pair final : public QueuePair, CmHandler, Device::User {
 public:
  // Dialling side. Call dial() next.
  Pair(Host& host, const Tuning& tuning, QueuePairEvents& events);
  Failure dial(const DialOptions& options);
  // Accepting side. Owns the request's id, and takes the fabric's own bytes out of its private data.
  Pair(Host& host, const Tuning& tuning, CmEvent& request);
  ~Pair() override;

  void connect(Bytes request) override;
  Failure open(QueuePairEvents& events) override;
  void accept(Bytes reply) override;
  void reject(Cause cause) override;
  Address localAddress() const override { return local_; }
  Address peerAddress() const override { return peer_; }
  Tuning tuning() const override;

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
  void setWill(std::optional<uint32_t>) override {}

  // A request names its own addresses, and a host that forges one can name any.
  bool claimsLoopbackFalsely() const { return !loopback_ && (local_.isLoopback() || peer_.isLoopback()); }

  // For those in Host::closing: whether every message that arrived has been raised, and then the last event.
  bool readyToClose() const { return seat_.queue == nullptr || seat_.queue->passed(lastCompletion_); }
  void raiseClosed();

 private:
  enum class State : uint8_t {
    kResolving,
    kRouted,
    kRequested,
    kConnecting,  // rdma_connect or rdma_accept has been called
    kConnected,
    kClosing,  // in Host::closing
    kClosed,
  };

  void onCmEvent(CmEvent& event) override;
  void onCompletion(const ibv_wc& completion, WorkId id) override;
  void onDeviceLost(const Failure& failure) override { fail(failure); }
  void reclaimSendBuffers() override;

  void onRoute();
  Failure createQueuePair();
  void limitReadDepths(uint8_t responderResources, uint8_t initiatorDepth);
  rdma_conn_param parameters(Bytes privateData) const;
  void establish(Bytes reply);
  // An empty `failure` stands for a plain reset, which a later completion may explain better.
  void fail(Failure failure);
  void disconnect();

  void onArrival(uint32_t length);
  void raiseReceives();
  void raiseSendProgress();
  bool alive() const { return state_ < State::kClosing; }
  bool maySend() const { return state_ == State::kConnected && !mustHearFirst_; }

  Host& host_;
  QueuePairEvents* events_ = nullptr;
  State state_;
  const bool accepting_;
  bool established_ = false;    // onEstablished has been raised
  bool mustHearFirst_ = false;  // on iWARP the accepting side may not speak first
  bool wantsProgress_ = false;
  Tuning tuning_;
  Address local_{};
  Address peer_{};
  std::optional<Loopback> loopback_;
  Failure failure_;
  CompletionQueue::Mark lastCompletion_ = 0;
  Device* device_ = nullptr;
  Device::Seat seat_{};

  // Destroyed from the bottom up, and each must go before those above it.
  CmId id_;
  std::optional<ReceiveQueue> receives_;
  std::optional<SendQueue> sends_;
  QpOfId qp_;
  std::optional<Exposure> exposure_;
};

}  // namespace sdp::verbs
#endif
