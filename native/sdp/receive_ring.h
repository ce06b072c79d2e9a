#pragma once

#include <optional>
#include <vector>

#include "sdp/budget.h"
#include "sdp/inbox.h"
#include "sdp/settings.h"

namespace sdp {

// A connection's receive buffers: how many are posted, and how large. Not posting is what holds a writer
// back. It always owns enough of them for the credit rules, so only open() and resize() can fail.
class ReceiveRing final : public BufferOwner {
 public:
  enum class Resize : uint8_t { kGrown, kShrunk, kRefused };

  ReceiveRing(Budget& budget, const Settings& settings) : settings_(settings), account_(budget) {}

  // Posts the first buffers.
  Failure open(QueuePair& pair);
  void useFeatures(uint8_t features) { features_ = features; }
  // Call before the queue pair is destroyed, with every buffer taken back.
  void close();

  uint32_t posted() const { return posted_; }
  bool hasSpare() const { return !spare_.empty(); }
  uint32_t payloadSize() const { return payloadSize_; }
  uint64_t bytesHeld() const { return account_.bytes(); }
  // How many unread bytes stall the writer.
  uint64_t window() const;

  void onReceive() {
    posted_--;
    if (outdated_ > 0) outdated_--;
  }
  // False if the peer has sent more than it was ever granted, by spending the credits kept for control.
  [[nodiscard]] bool admitPayload(uint32_t size) {
    if (size > allowance_) return false;
    allowance_ -= size;
    return true;
  }
  void takeBack(Buffer buffer) override;
  // Posts what the window has room for.
  void refill(const Inbox& inbox);
  // How many it posts once the reader has caught up.
  uint32_t depth() const { return wantedCount(0); }

  // Answers a ChRcvBuf. Not while resizing().
  Resize resize(uint32_t wanted, size_t unread);
  bool resizing() const { return resizing_; }
  // An earlier ack would let the peer overrun a buffer of the old size.
  bool ackDue() const { return resizing_ && outdated_ == 0; }
  void onAckSent();

 private:
  uint32_t bufferSize() const { return payloadSize_ + kHeaderSize; }
  bool grown() const { return payloadSize_ > kSmallPayload; }
  uint32_t wantedCount(size_t unread) const;
  Failure allocate(uint32_t payloadSize, uint32_t count, uint64_t limit, std::vector<Buffer>& buffers);
  void release(std::vector<Buffer>& buffers, size_t keep = 0);
  bool switchTo(uint32_t payloadSize, uint64_t limit);

  const Settings& settings_;
  Account account_;
  QueuePair* pair_ = nullptr;
  std::vector<Buffer> spare_;
  uint64_t allowance_ = 0;
  uint32_t payloadSize_ = kSmallPayload;
  uint32_t posted_ = 0;
  uint32_t outdated_ = 0;  // the oldest posted buffers, which have the size from before a resize
  uint32_t maxCount_ = kSmallBufferCount;
  uint8_t features_ = 0;
  bool resizing_ = false;
};

}  // namespace sdp
