// A completion queue that can't overflow: each queue pair reserves room for all of its work. It is never
// resized, which some adapters can't do, and which on Broadcom's frees the ring in use if it fails.
#pragma once

#include <array>
#include <deque>
#include <span>

#include "fabric/verbs/library.h"
#include "fabric/verbs/verbs.h"

namespace sdp::verbs {

class CompletionQueue {
 public:
  // On most adapters. They lock the ring in memory.
  static constexpr size_t kUsualEntrySize = 64;

  // A point in the stream of completions.
  using Mark = uint64_t;

  static Opened<CompletionQueue> open(ibv_comp_channel* channel, uint32_t size, Counters& counters);
  CompletionQueue(uint32_t size, Counters& counters) : counters_(counters), capacity_(size) {}

  ibv_cq* get() const { return cq_.get(); }
  // What was asked for. A driver that reports more may need the rest for itself.
  uint32_t capacity() const { return capacity_; }

  // For one queue pair, if there is room.
  bool reserve();
  // After the queue pair is destroyed. The room is free once its remaining completions have been polled.
  void unreserve() { leaving_.push_back(mark()); }
  bool unused() const { return pairs_ == leaving_.size(); }

  // The next batch, which stays valid until the next call of this or arm().
  std::span<const ibv_wc> take();
  // False if completions are waiting already.
  bool arm();
  void onInterrupt() { armed_ = false; }
  bool broken() const { return broken_; }

  // passed() says whether take() has given out everything that was in the queue at mark().
  Mark mark() const { return position_ + capacity() + batch_.size(); }
  bool passed(Mark mark) const { return position_ >= mark; }

 private:
  void fetch();

  Counters& counters_;
  uint32_t capacity_;
  Cq cq_;
  uint32_t pairs_ = 0;
  std::deque<Mark> leaving_;
  Mark position_ = 0;  // counts completions, and leaps past every mark when the queue is found empty
  bool armed_ = false;
  bool broken_ = false;
  size_t fetched_ = 0;
  std::array<ibv_wc, 64> batch_{};
};

}  // namespace sdp::verbs
