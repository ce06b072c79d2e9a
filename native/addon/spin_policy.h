#pragma once

#include <algorithm>
#include <cstdint>

namespace sdp::addon {

// Decides whether to spin before sleeping. Spinning goes on while most spins catch something. Otherwise it is
// tried ever more rarely, since on a busy or shared core it only delays the peer that it is waiting for.
class SpinPolicy {
 public:
  bool shouldSpin() {
    if (score_ > 0 || skips_ == 0) return true;
    skips_--;
    return false;
  }

  void onHit() {
    score_ = std::min(score_ + 1, kTopScore);
    if (score_ == kTopScore) pause_ = 1;
  }

  void onMiss() {
    score_ = std::max(score_ - kMissCost, 0);
    if (score_ > 0) return;
    skips_ = pause_;
    pause_ = std::min(2 * pause_, kLongestPause);
  }

 private:
  static constexpr int kTopScore = 32;
  static constexpr int kMissCost = 4;
  static constexpr uint32_t kLongestPause = 256;

  int score_ = 0;
  uint32_t skips_ = 0;
  uint32_t pause_ = 1;
};

}  // namespace sdp::addon
