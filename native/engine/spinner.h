#pragma once

#include <sched.h>

#include "engine/core_offer.h"
#include "engine/process_engine.h"
#include "engine/spin_policy.h"

namespace sdp::engine {

// One thread's choice between spinning and sleeping, while it waits.
class Spinner {
 public:
  void setLimit(Time limit) { limit_ = limit; }
  void expectAnswer() { policy_.expectAnswer(); }
  void onKernelEvent() { offer_.onKernelEvent(); }
  void beginWait(Time now) {
    policy_.onTurn(now, kTurnGrace);
    spinning_ = false;
  }
  // The kernel has just been asked about the other descriptors. Returns when a spin should do so again.
  Time onGlance(Time now, bool foundEvents) {
    quietGlances_ = foundEvents ? 0 : std::min(quietGlances_ + 1, kManyQuietGlances);
    const Time interval = sharesCore(now) ? kSharedGlanceInterval : kGlanceInterval;
    return now + (quietGlances_ == kManyQuietGlances ? kQuietFactor * interval : interval);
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
    if (offer_.isOpen(now)) return spinning_ = false;
    policy_.setLimit(engine.hasCpuQuota() ? std::min(limit_, kLimitUnderQuota) : limit_);
    const Time until = policy_.expecting() ? policy_.spinUntil(now) : Time::zero();
    if (!spinning_) ownTimeFrom_ = now;
    const bool hasUsedShare = sharesCore(now) && now - ownTimeFrom_ > kLimitWhenShared;
    if (now < until && !hasUsedShare) {
      if (!std::exchange(spinning_, true)) yieldAt_ = now + kGlanceInterval;
      return true;
    }
    if (until != Time::zero()) {
      engine.waitCounters().spinMisses++;
      policy_.onMiss(now);
    }
    return spinning_ = false;
  }

  // A spin must not keep the core from a process that has work, least of all from its own peer. So it yields
  // now and then, and at every step once a yield has let another process run. Processes that answer each
  // other then take turns, which costs less than waking each from sleep.
  void pause(Time now) {
    if (!sharesCore(now) && now < yieldAt_) {
      // The lock stays free meanwhile, for the other threads.
      for (int i = 0; i < 2; i++) relax();
      return;
    }
    sched_yield();
    const Time after = steadyNow();
    offer_.onYield(after - now >= kShortestSwitch);
    if (after - now >= kShortestSwitch) {
      sharedUntil_ = after + kSharingMemory;
      ownTimeFrom_ += after - now - kShortestSwitch;
    }
    if (after - now >= kShortestTimeSlice) policy_.onCoreLost(after, after - now);
    yieldAt_ = after + kGlanceInterval;
  }

 private:
  static constexpr Time kGlanceInterval = std::chrono::microseconds(8);
  // A thread that has long had all its events from shared memory glances this much more rarely.
  static constexpr int kQuietFactor = 5;
  static constexpr int kManyQuietGlances = 64;
  // Each turn on a shared core lasts longer than that, and would otherwise begin with a system call.
  static constexpr Time kSharedGlanceInterval = std::chrono::microseconds(100);
  // A yield that takes this long has let another process run.
  static constexpr Time kShortestSwitch = std::chrono::microseconds(2);
  // The scheduler may answer a yield with the same process, so one quick yield does not show a free core.
  static constexpr Time kSharingMemory = std::chrono::milliseconds(2);
  // If the thread has been away for this much longer than a spin would last, no answer is near any more.
  static constexpr Time kTurnGrace = std::chrono::microseconds(100);
  // About what it costs to sleep and be woken, so a spin that pays uses no more CPU than it saves.
  static constexpr Time kLimitUnderQuota = std::chrono::microseconds(10);

  // On a shared core a spin delays whoever has work, and hides from the scheduler where there is room.
  static constexpr Time kLimitWhenShared = std::chrono::microseconds(50);

  bool sharesCore(Time now) const { return now < sharedUntil_; }

  SpinPolicy policy_;
  CoreOffer offer_;
  Time limit_{};
  Time yieldAt_{};
  Time ownTimeFrom_{};  // the spin's start, moved on by the time that it has given to others
  Time sharedUntil_{};
  int quietGlances_ = 0;
  bool spinning_ = false;
};

}  // namespace sdp::engine
