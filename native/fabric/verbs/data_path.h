// A connection's data path: its queue pair, with the work posted to it and the completions that come back.
#pragma once

#include <chrono>
#include <optional>

#include "fabric/verbs/exposure.h"
#include "fabric/verbs/receive_queue.h"
#include "fabric/verbs/send_queue.h"

namespace sdp::verbs {

// Receives may be posted from open(). Messages are raised, and sends taken, from start().
// The calls that QueuePair also has mean what fabric.h says.
class DataPath final : public RdmaOperations, Device::Handler {
 public:
  class Owner {
   public:
    virtual void onMessageBeforeStart() = 0;
    // An empty `failure` stands for a plain reset.
    virtual void onFailure(Failure failure) = 0;

   protected:
    ~Owner() = default;
  };

  DataPath(Device& device, Owner& owner, QueuePairEvents& events)
      : device_(device), owner_(owner), events_(&events) {}
  DataPath(const DataPath&) = delete;
  DataPath& operator=(const DataPath&) = delete;
  ~DataPath();

  // Makes the queue pair on `id`, which must outlive this. After a failure, only destroy it.
  Failure open(rdma_cm_id* id);
  // Raises onEstablished, and then the messages that came before it. Keeps to the Read depths of
  // `negotiated`.
  void start(const Tuning& negotiated, Bytes reply);
  // Before start(). On iWARP the accepting side may not send first.
  void sendOnlyAfterReceiving() { sending_ = Sending::kAwaitingFirstMessage; }
  // Call once the queue pair is disconnected. Messages that have arrived are still raised.
  void stopSending();
  // After stopSending(): whether they all have been.
  bool raisedEveryMessage() const;
  void ignoreCompletions() { receiving_ = Receiving::kStopped; }
  // Its owner is going. It only keeps the buffers that the adapter may still use.
  void abandon();
  // After abandon(). The caller destroys the queue pair before this.
  ibv_qp* takeQueuePair() { return std::exchange(qp_.release()->qp, nullptr); }

  Device& device() const { return device_; }
  bool hasUnfinishedWork() const { return !sends_->empty(); }
  bool exposing() const { return exposure_.has_value(); }

  Failure allocate(uint32_t size, Buffer& buffer);
  void release(Buffer buffer) { attachment_.domain->pool.give(buffer); }
  void postReceive(Buffer buffer);
  MutableBytes beginSend(uint32_t wanted);
  void commitSend();
  void flush();
  bool drained();
  Tuning tuning() const override;
  void probe() override;
  std::optional<RemoteRange> expose(Bytes bytes) override;
  void revoke() override;
  void postRead(Buffer into, uint32_t length, RemoteRange from) override;
  bool keepSends() override;
  void limitKeptSends(size_t most) override { sends_->limitHeldBytes(most); }
  void forEachKeptSend(const std::function<void(Bytes)>& visit) override { sends_->forEachSend(visit); }
  void setEvents(QueuePairEvents& events) { events_ = &events; }
  // Sends a packet that the peer's software never sees.
  void nudge();

 private:
  enum class Receiving : uint8_t { kHeldUntilStart, kOpen, kStopped };
  enum class Sending : uint8_t { kAwaitingFirstMessage, kAwaitingStart, kOpen, kStopped };

  void onCompletion(const ibv_wc& completion, WorkId id) override;
  void onDeviceLost(const Failure& failure) override {
    if (receiving_ != Receiving::kStopped) owner_.onFailure(failure);
  }
  void reclaimSendBuffers() override;

  Failure createQueuePair(rdma_cm_id* id);
  void onPostRefused(const char* call, int error);
  void onArrival(uint32_t length);
  void raiseReceives();
  void raiseSendProgress();
  bool maySend() const { return sending_ == Sending::kOpen; }

  Device& device_;
  Owner& owner_;
  QueuePairEvents* events_;
  Receiving receiving_ = Receiving::kHeldUntilStart;
  Sending sending_ = Sending::kAwaitingStart;
  bool wantsProgress_ = false;  // onSendProgress is owed
  bool keepsSends_ = false;
  Tuning negotiated_{};
  Device::Attachment attachment_{};
  CompletionQueue::Mark lastCompletion_ = 0;
  std::chrono::steady_clock::time_point flushDeadline_{};

  // Destroyed from the bottom up, and each must go before those above it.
  std::optional<ReceiveQueue> receives_;
  std::optional<SendQueue> sends_;
  QpOfId qp_;
  std::optional<Exposure> exposure_;
};

}  // namespace sdp::verbs
