// The scheduler takes a spinning thread for a busy one. So a plain program that this thread serves over the
// kernel, such as a local client of a proxy, may stay crowded on another core while this one only spins. Now
// and then, such a thread stops spinning for long enough that the scheduler moves that program here.
#pragma once

#include <algorithm>
#include <cstdint>

#include "sdp/settings.h"

namespace sdp::engine {

// It reads no clock.
class CoreOffer {
 public:
  void onKernelEvent() { period_.kernelEvents++; }
  void onYield(bool hasLetAnotherRun) { (hasLetAnotherRun ? period_.sharedYields : period_.loneYields)++; }

  // Whether the thread should sleep in place of spinning.
  bool isOpen(Time now) {
    if (now >= period_.end) review(now);
    return now < openUntil_;
  }

 private:
  static constexpr Time kPeriod = std::chrono::milliseconds(10);
  // The scheduler's measure of a thread's load halves in 32 ms.
  static constexpr Time kLength = std::chrono::milliseconds(150);
  static constexpr Time kLongestGap = std::chrono::seconds(4);
  static constexpr uint32_t kManyEvents = 32;
  static constexpr uint32_t kManyYields = 64;

  void review(Time now) {
    const bool isMixed = period_.kernelEvents >= kManyEvents;
    const bool isAlone = period_.loneYields >= kManyYields && period_.sharedYields < period_.loneYields / 16;
    if (isMixed && isAlone && now >= openUntil_ + gap_) {
      // If nothing comes, as when the clients are on other hosts, offers grow rare.
      gap_ = now - openUntil_ > 2 * gap_ + 2 * kPeriod ? kPeriod : std::min(4 * gap_, kLongestGap);
      openUntil_ = now + kLength;
    }
    period_ = {.end = now + kPeriod};
  }

  struct {
    Time end{};
    uint32_t kernelEvents = 0;
    uint32_t loneYields = 0;
    uint32_t sharedYields = 0;
  } period_;
  Time openUntil_{};
  Time gap_ = kPeriod;
};

}  // namespace sdp::engine
