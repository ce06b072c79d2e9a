// Long messages can be written to shared memory in two ways. Ordinary stores are best while the reader shares
// a cache with the writer. Otherwise each line must first be taken from the reader's cache, and streaming
// stores, which bypass the caches, can be three times as fast. Where the two run changes, and a virtual
// machine hides it, so both ways are timed.
#pragma once

#include <chrono>

#include "fabric/fabric.h"

namespace sdp::shm {

// Chooses the way for one link. It reads no clock.
class CopyPolicy {
 public:
  bool streams() const { return prefersStreaming_ != isTrial_; }
  void onCopy(size_t size, std::chrono::nanoseconds took);

 private:
  // Enough to go through a link's blocks several times, since each is at first as the other way has left it.
  static constexpr uint64_t kPeriodBytes = 8 << 20;
  static constexpr uint32_t kPeriodsPerTrial = 32;
  // A copy that seems slower than this was interrupted, or has met fresh pages.
  static constexpr uint64_t kMostNanosecondsPerByte = 1;

  uint64_t bytes_ = 0;  // these two are of the current period
  uint64_t nanoseconds_ = 0;
  double usualPace_ = 0;  // in nanoseconds a byte, of the period before a trial
  uint32_t periodsUntilTrial_ = 2;
  bool prefersStreaming_ = false;
  bool isTrial_ = false;
};

// The bytes are in place before any later store of this thread's.
void copyStreaming(MutableBytes to, Bytes from);
void copyBulk(CopyPolicy& policy, MutableBytes to, Bytes from);

}  // namespace sdp::shm
