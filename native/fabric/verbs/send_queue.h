// A queue pair's sends, Reads and window binds, from being built until they complete.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include <array>
#include <optional>

#include "fabric/verbs/device.h"
#include "fabric/verbs/exposure.h"

namespace sdp::verbs {

// Most requests are unsignaled, and are known to be done only when a later, signaled one completes.
// Must outlive the queue pair, since it gives back the buffers that the adapter still had.
class SendQueue {
 public:
  SendQueue(Device& device, WorkId id) : device_(device), id_(id) {}
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;
  ~SendQueue();

  // `inlineLimit` is what the queue pair was granted.
  Failure open(uint32_t inlineLimit);

  // Credits don't limit Reads and probes, so sends leave room for them.
  bool hasSendRoom() const { return added_ - retired_ - reads_ < kSendQueueDepth - kMaxReadsInFlight - 1; }
  bool hasReadRoom() const { return reads_ < kMaxReadsInFlight; }
  bool drained() const { return sends_ == 0; }
  bool empty() const { return added_ == retired_; }
  // Whether it holds buffers that no completion is coming for.
  bool lingering() const { return lingeringBytes_ > 0; }
  // Whether post() is waiting for the work before a bind to complete.
  bool holding() const { return bindWaits_; }

  // At least 64 bytes, or `wanted`. If this gives nothing, a completion is on its way once post() has been
  // called.
  MutableBytes begin(uint32_t wanted);
  void commit();
  void addRead(Buffer into, uint32_t length, RemoteRange from);
  // All earlier work must have been posted, with a completion requested.
  void addBind(const Exposure& exposure);
  void cancelUnpostedBind();
  // Makes sure that a completion follows all the work so far, which takes an answer from the peer's adapter.
  void requestCompletion();
  // Returns an errno value.
  int post(ibv_qp* qp);

  // Retires the work up to a completed request. If that is a Read, gives its buffer.
  std::optional<Buffer> complete(WorkId id);

 private:
  enum class Kind : uint8_t { kSend, kRead, kOther };
  struct Entry {
    Buffer buffer{};  // none for an inline send
    Kind kind = Kind::kOther;
  };

  Entry& at(uint32_t position) { return ring_[position % ring_.size()]; }
  Chain::Link& nextLink();
  Chain::Link& add(ibv_wr_opcode opcode, Entry entry);
  void signalLast();
  Buffer findBuffer(uint32_t wanted);
  void giveBack(Buffer buffer);

  Device& device_;
  WorkId id_;
  uint32_t inlineLimit_ = 0;
  std::unique_ptr<Chain> chain_;
  // retired_ <= posted_ <= added_, wrapping.
  uint32_t retired_ = 0;
  uint32_t posted_ = 0;
  uint32_t added_ = 0;
  uint32_t sends_ = 0;  // these three count what is not yet retired
  uint32_t reads_ = 0;
  uint32_t heldBytes_ = 0;
  uint32_t unsignaled_ = 0;  // these two count from the last signaled request
  uint32_t unsignaledBytes_ = 0;
  uint32_t lingeringBytes_ = 0;
  bool bindWaits_ = false;
  Buffer begun_{};
  uint32_t begunLength_ = 0;
  Buffer lastResort_{};  // only where the adapter can't send a small message inline
  std::array<Entry, kSendQueueDepth> ring_{};
};

}  // namespace sdp::verbs
#endif
