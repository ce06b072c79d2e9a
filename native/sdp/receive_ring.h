#pragma once

#include <vector>

#include "sdp/autotuner.h"
#include "sdp/channel.h"
#include "sdp/inbox.h"

namespace sdp {

// A connection's receive buffers. Not posting them is what holds a writer back. It always owns enough for the
// credit rules, and the budget for going back to small ones, so only open() and growth can be refused.
class ReceiveRing final : public BufferOwner {
 public:
  ReceiveRing(Channel& channel, Budget& budget, Autotuner& tuner)
      : channel_(channel), tuner_(tuner), account_(budget) {}

  // Posts the first buffers.
  Failure open();
  // Call before the queue pair is destroyed, with every buffer taken back.
  void close();
  // The same, but it keeps its place in the budget, and starts small on the next queue pair.
  void suspend();
  Failure reopen(const Inbox& inbox);

  bool hasSpare() const { return !spare_.empty(); }
  uint32_t payloadSize() const { return payloadSize_; }
  bool large() const { return payloadSize_ > kSmallPayload; }
  uint64_t bytesHeld() const { return account_.bytes(); }

  void onBufferUsed() {
    channel_.onBufferUsed();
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

  // From now on it posts buffers of this size. False if they can't be had.
  [[nodiscard]] bool resize(uint32_t payloadSize);
  // Whether any that were posted before resize() are still there.
  bool hasOutdated() const { return outdated_ > 0; }

 private:
  uint64_t costOf(uint32_t bufferSize) const;
  uint32_t wantedCount(size_t unread) const;
  Failure allocate(uint32_t payloadSize, uint32_t count, uint64_t limit, std::vector<Buffer>& buffers);
  void release(std::vector<Buffer>& buffers, size_t keep = 0);

  Channel& channel_;
  Autotuner& tuner_;
  Account account_;
  std::vector<Buffer> spare_;
  uint64_t allowance_ = 0;
  uint32_t payloadSize_ = kSmallPayload;
  uint32_t outdated_ = 0;
  bool windowClosed_ = false;
};

}  // namespace sdp
