#pragma once

#include "sdp/settings.h"

namespace sdp {

// A timeout that can be started without knowing the time. The stack learns the time only when it runs, so
// when a program calls in after a quiet hour, the last time known is an hour old. Counting therefore begins
// at the next expired(), and whoever starts one must see that its task runs.
class Timeout {
 public:
  void start(Time length) {
    length_ = length;
    restart();
  }
  // Back to its whole length, if it is running.
  void restart() { deadline_ = kNever; }
  void stop() { start(kNever); }
  Time length() const { return length_; }
  bool running() const { return length_ != kNever; }

  bool expired(Time now) {
    if (deadline_ == kNever && running()) deadline_ = now + length_;
    return now >= deadline_;
  }
  // As of the last expired().
  Time deadline() const { return deadline_; }

 private:
  Time length_ = kNever;
  Time deadline_ = kNever;
};

}  // namespace sdp
