#pragma once

#include <sched.h>

#include "engine/process_engine.h"
#include "engine/spin_policy.h"

namespace sdp::engine {

// One thread's choice between spinning and sleeping, while it waits.
class Spinner {
 public:
  // A spin asks the kernel about the other descriptors this often, and offers its core to others.
  static constexpr Time kGlanceInterval = std::chrono::microseconds(8);

  void setLimit(Time limit) { policy_.setLimit(limit); }
  void expectAnswer() { policy_.expectAnswer(); }
  void beginWait(Time now) {
    policy_.onTurn(now, kTurnGrace);
    spinning_ = false;
  }

  // These two need the lock.
  void poll(ProcessEngine& engine, Time now) {
    if (!engine.poll(now)) return;
    if (!std::exchange(spinning_, false)) return policy_.expectAnswer();
    engine.waitCounters().spinHits++;
    policy_.onHit();
  }
  // For a wait that has nothing yet.
  bool shouldSpin(ProcessEngine& engine, Time now) {
    const Time until = policy_.expecting() ? policy_.spinUntil(now) : Time::zero();
    if (now < until) {
      if (!std::exchange(spinning_, true)) yieldAt_ = now + kGlanceInterval;
      return true;
    }
    if (until != Time::zero()) {
      engine.waitCounters().spinMisses++;
      policy_.onMiss(now);
    }
    return spinning_ = false;
  }

  // The kernel often wakes a peer on the waker's own core, where spinning would only keep it from answering.
  // Yielding lets it run, and with both runnable the scheduler soon moves one to an idle core.
  void pause(Time now) {
    if (!sharesCore_ && now < yieldAt_) {
      // The lock stays free meanwhile, for the other threads.
      for (int i = 0; i < 4; i++) relax();
      return;
    }
    sched_yield();
    const Time after = steadyNow();
    sharesCore_ = after - now >= kShortestSwitch;
    yieldAt_ = after + kGlanceInterval;
  }

 private:
  // If the thread has been away for this much longer than a spin would last, no answer is near any more.
  static constexpr Time kTurnGrace = std::chrono::microseconds(100);

  SpinPolicy policy_;
  Time yieldAt_{};
  bool spinning_ = false;
  bool sharesCore_ = false;
};

}  // namespace sdp::engine
