// A queue pair's sends, Reads and window binds, from being built until they complete.
#pragma once

#include <array>
#include <optional>

#include "fabric/verbs/device.h"
#include "fabric/verbs/exposure.h"

namespace sdp::verbs {

// Most requests are unsignaled, and are known to be done only when a later, signaled one completes.
// Must outlive the queue pair, since it gives back the buffers that the adapter still had.
class SendQueue {
 public:
  SendQueue(Device& device, const Device::Attachment& attachment)
      : device_(device), pool_(attachment.domain->pool), id_(attachment.id) {}
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;
  ~SendQueue();

  // `inlineLimit` is at most kMaxInline.
  Failure open(uint32_t inlineLimit);

  // Of the buffers of sends that have not completed.
  void limitHeldBytes(size_t most) { maxHeldBytes_ = std::min<size_t>(most, maxHeldBytes_); }

  // Credits don't limit Reads and probes, so sends leave room for them.
  bool hasSendRoom() const { return added_ - retired_ - reads_ < kSendQueueDepth - kMaxReadsInFlight - 1; }
  bool hasReadRoom() const { return reads_ < kMaxReadsInFlight; }
  bool drained() const { return sends_ == 0 && !unconfirmed_ && !confirming_; }
  bool empty() const { return added_ == retired_; }
  // Whether it holds buffers that no completion is coming for.
  bool hasUnreclaimedBuffers() const { return unreclaimedBytes_ > 0; }
  // Whether post() is waiting for the work before a bind to complete.
  bool waitingToBind() const { return bindWaits_; }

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
  // A Write of no bytes that never completes by itself. Takes the room of a send.
  void addEmptyWrite();
  // Returns an errno value, which some drivers negate.
  int post(ibv_qp* qp);

  // Whether a completion that says "success" may be believed.
  bool succeeded(WorkId id);
  // Retires the work up to a completed request. If that is a Read, gives its buffer.
  std::optional<Buffer> complete(WorkId id);
  void fail(WorkId id, ibv_wc_status status);
  // Those that are not retired, posted or not, oldest first.
  void forEachSend(const std::function<void(Bytes)>& visit);

 private:
  enum class Kind : uint8_t { kSend, kRead, kConfirmation, kOther };
  struct Entry {
    Buffer buffer{};
    Kind kind = Kind::kOther;
    uint32_t length = 0;  // of a send or a Read
  };

  Entry& at(uint32_t position) { return ring_[position % ring_.size()]; }
  uint32_t countBefore(WorkId id) const { return static_cast<uint8_t>(id.sequence - retired_); }
  Chain::Link& add(ibv_wr_opcode opcode, Entry entry);
  void signalLast();
  void requestConfirmation();
  std::optional<Buffer> retire(uint32_t count);
  Buffer findBuffer(uint32_t wanted);
  void giveBack(Buffer buffer);

  Device& device_;
  BufferPool& pool_;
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
  uint32_t maxHeldBytes_ = 2 << 20;  // more than a fast network holds in flight
  uint32_t unsignaled_ = 0;          // these two count from the last signaled request
  uint32_t unsignaledBytes_ = 0;
  uint32_t unreclaimedBytes_ = 0;
  bool bindWaits_ = false;
  bool failed_ = false;
  bool unconfirmed_ = false;  // these two are for iWARP: see requestConfirmation()
  bool confirming_ = false;
  Buffer begun_{};
  uint32_t begunLength_ = 0;
  Buffer smallSendBuffer_{};  // only where the adapter can't send a small message inline
  std::array<Entry, kSendQueueDepth> ring_{};
};

}  // namespace sdp::verbs
