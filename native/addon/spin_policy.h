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
    return skips_ == 0 && now >= resumeAt_;
  }

  void onHit() {
    score_ = std::min(score_ + 1, kTopScore);
    if (score_ == kTopScore) pause_ = 1;
  }

  // `spent` far exceeds the spin's `limit` if another process took the core, which counts as that many
  // misses.
  void onMiss(Time now, Time spent, Time limit) {
    score_ = std::max<int64_t>(score_ - kMissCost * std::max<int64_t>(spent / limit, 1), 0);
    if (score_ > 0) return;
    skips_ = pause_;
    resumeAt_ = now + std::min(spent * pause_, kLongestRest);
    pause_ = std::min(2 * pause_, kLongestPause);
  }

 private:
  static constexpr int64_t kTopScore = 128;
  static constexpr int64_t kMissCost = 4;
  static constexpr uint32_t kLongestPause = 128;
  static constexpr Time kLongestRest = std::chrono::milliseconds(500);

  Time resumeAt_{};
  int64_t score_ = 0;
  uint32_t skips_ = 0;
  uint32_t pause_ = 1;
};

}  // namespace sdp::addon
