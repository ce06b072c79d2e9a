#pragma once

#include <algorithm>
#include <cstdint>

#include "sdp/settings.h"

namespace sdp::addon {

// Decides whether to spin before sleeping. Spinning goes on while most spins catch something. Otherwise it is
// tried ever more rarely, until the tries waste under one part in kLongestPause of both the messages and the
// time.
class SpinPolicy {
 public:
  bool shouldSpin(Time now) {
    if (skips_ > 0) skips_--;
    if (skips_ > 0 || now < resumeAt_) return false;
    if (score_ == 0) lastTryFrom_ = now;
    return true;
  }

  void onHit() { score_ = std::min(score_ + 1, kTopScore); }

  // `spent` far exceeds the spin's `limit` if another process took the core, which counts as that many
  // misses.
  void onMiss(Time now, Time spent, Time limit) {
    score_ = std::max<int64_t>(score_ - kMissCost * std::max<int64_t>(spent / limit, 1), 0);
    if (score_ > 0) return;
    // Time earns trust back, not hits: on crowded cores a run of hits comes before every lost time slice.
    pause_ = std::max(pause_ >> std::clamp<int64_t>((now - spent - lastTryFrom_) / kForgiveness, 0, 31), 1U);
    skips_ = pause_;
    resumeAt_ = now + std::min(spent * pause_, kLongestRest);
    pause_ = std::min(2 * pause_, kLongestPause);
  }

 private:
  static constexpr int64_t kTopScore = 128;
  static constexpr int64_t kMissCost = 4;
  static constexpr uint32_t kLongestPause = 128;
  static constexpr Time kForgiveness = std::chrono::milliseconds(5);
  static constexpr Time kLongestRest = std::chrono::milliseconds(500);

  Time resumeAt_{};
  Time lastTryFrom_{};
  int64_t score_ = 0;
  uint32_t skips_ = 0;
  uint32_t pause_ = 1;
};

}  // namespace sdp::addon
