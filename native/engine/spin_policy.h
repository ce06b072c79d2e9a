#pragma once

#include <algorithm>
#include <cstdint>

#include "sdp/settings.h"

namespace sdp::engine {

// A yield that takes this long has given the core to a process that doesn't hand it back.
inline constexpr Time kShortestTimeSlice = std::chrono::milliseconds(1);

// Tells the processor that this thread is spinning.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Decides whether to spin before sleeping, and until when. It reads no clock.
//
// A spin can fail to pay in two ways. If it catches nothing, it has wasted its own length. If another process
// takes the core meanwhile, the answer waits for a whole time slice, which a sleeper would have cut short.
class SpinPolicy {
 public:
  void setLimit(Time limit) { limit_ = limit; }

  // Something was just sent or received, so more may be near.
  void expectAnswer() {
    expectedSince_ = kNever;
    expecting_ = true;
    until_ = {};
  }
  bool expecting() const { return expecting_; }

  // Call at each turn of the loop. Other work may have kept it away for so long that no answer is near.
  void onTurn(Time now, Time grace) {
    if (expectedSince_ == kNever) expectedSince_ = now;
    if (now - expectedSince_ > limit_ + grace) stop();
  }

  // When the spin ends: one that was interrupted keeps its end. Zero means sleep at once.
  Time spinUntil(Time now) {
    if (until_ != Time::zero()) return until_;
    if (skips_ > 0) skips_--;
    if (limit_ == Time::zero() || skips_ > 0 || now < std::max(pauseEnd_, restEnd_)) {
      stop();
    } else {
      until_ = now + limit_;
      if (score_ == 0) tryingSince_ = now;
    }
    return until_;
  }

  void onHit() {
    score_ = std::min(score_ + 1, kTopScore);
    expectAnswer();
  }

  void onMiss(Time now) {
    const Time began = until_ - limit_;
    stop();
    score_ = std::max(score_ - kMissCost, 0);
    if (score_ == 0) pause(now, began);
  }

  // Another process has taken a whole time slice from a spin, whether or not the spin then found its answer.
  // Spinning rests in proportion to how long that has gone on, so a passing burst of work costs little.
  void onCoreLost(Time now, Time lost) {
    if (now - lost > restEnd_ + kCrowding * lost) crowdedSince_ = now;
    restEnd_ = now + std::min(kRestFactor * (now - crowdedSince_), kLongestRest);
  }

 private:
  static constexpr int kTopScore = 128;
  static constexpr int kMissCost = 4;
  static constexpr uint32_t kLongestPause = 128;
  static constexpr Time kForgiveness = std::chrono::milliseconds(5);
  static constexpr Time kLongestRest = std::chrono::milliseconds(500);
  // Cores count as crowded when lost time slices are more than one part in this many of the time.
  static constexpr int kCrowding = 4;
  static constexpr int kRestFactor = 3;

  void stop() {
    expecting_ = false;
    until_ = {};
  }

  // Tries grow rarer until they waste under one part in kLongestPause of both the messages and the time.
  void pause(Time now, Time began) {
    pause_ = std::max(pause_ >> std::clamp<int64_t>((began - tryingSince_) / kForgiveness, 0, 31), 1U);
    skips_ = pause_;
    pauseEnd_ = now + std::min(limit_ * pause_, kLongestRest);
    pause_ = std::min(2 * pause_, kLongestPause);
  }

  Time limit_{};
  Time until_{};  // zero unless a spin is under way
  Time expectedSince_{};
  Time tryingSince_{};
  Time pauseEnd_{};
  Time crowdedSince_{};
  Time restEnd_{};
  int score_ = 0;
  uint32_t skips_ = 0;
  uint32_t pause_ = 1;
  bool expecting_ = false;
};

}  // namespace sdp::engine
