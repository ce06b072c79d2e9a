// A queue pair's receive buffers, from being posted until they are handed back full.
#pragma once

#include <array>
#include <optional>

#include "fabric/verbs/device.h"

namespace sdp::verbs {

// Must outlive the queue pair, since it gives back the buffers that the adapter still had.
class ReceiveQueue {
 public:
  struct Message {
    Buffer buffer;
    uint32_t length = 0;
  };

  ReceiveQueue(Device& device, const Device::Attachment& attachment)
      : device_(device), pool_(attachment.domain->pool), id_(attachment.id) {
    id_.isReceive = 1;
  }
  ReceiveQueue(const ReceiveQueue&) = delete;
  ReceiveQueue& operator=(const ReceiveQueue&) = delete;
  ~ReceiveQueue();

  bool full() const { return added_ - taken_ == ring_.size(); }
  void add(Buffer buffer) { at(added_++).buffer = buffer; }
  // Returns an errno value, which some drivers negate.
  int post(ibv_qp* qp);
  void onArrival(uint32_t length) { at(arrived_++).length = length; }
  void onFailedReceive() { failed_ = true; }
  // Receives complete in order, so none is filled after one has failed.
  bool mayStillFill() const { return !failed_ && arrived_ != posted_; }
  std::optional<Message> take() { return taken_ == arrived_ ? std::nullopt : std::optional(at(taken_++)); }

 private:
  Message& at(uint32_t position) { return ring_[position % ring_.size()]; }

  Device& device_;
  BufferPool& pool_;
  WorkId id_;
  // taken_ <= arrived_ <= posted_ <= added_, wrapping.
  uint32_t taken_ = 0;
  uint32_t arrived_ = 0;
  uint32_t posted_ = 0;
  uint32_t added_ = 0;
  bool failed_ = false;
  std::array<Message, kMaxPostedReceives> ring_{};
};

}  // namespace sdp::verbs
