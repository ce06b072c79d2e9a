// How a loop waits: it spins for a moment where an answer is likely, and then sleeps on its set.
#include <sched.h>

#include "hooks/event_loop.h"
#include "hooks/libc.h"

namespace sdp::hooks {
namespace {

using namespace std::chrono_literals;

// A spin asks the kernel about the loop's other descriptors this often, and offers its core to others.
constexpr Time kGlanceInterval = 8us;
// If the loop has been away for this much longer than a spin would last, no answer is near any more.
constexpr Time kTurnGrace = 100us;

}  // namespace

int EventLoop::wait(std::span<epoll_event> events, int timeout, const sigset_t* signals) {
  engine::ProcessEngine& engine = process_->engine();
  Time now = engine::steadyNow();
  const Time deadline = timeout < 0 ? kNever : now + std::chrono::milliseconds(timeout);
  spin_.onTurn(now, kTurnGrace);
  spinning_ = false;
  for (Time glanceAt = now;; now = engine::steadyNow()) {
    const bool mayWait = now < deadline;
    Plan step = mayWait ? Plan::kSleep : Plan::kReturn;
    // A loop without sockets of ours still has to clear the doorbells of other loops' sockets.
    const bool idle = sockets_.load(std::memory_order_relaxed) == 0;
    if (!idle) {
      const sockets::Lock lock(engine);
      step = plan(now, mayWait);
      // The kernel was asked a moment ago.
      if (const int ready = step == Plan::kReturn && now < glanceAt ? collect(events, 0) : 0) return ready;
    }
    if (step == Plan::kSpin && now < glanceAt) {
      pauseSpin(now);
      continue;
    }
    const int limit = step == Plan::kSleep ? engine::millisecondsUntil(deadline, now) : 0;
    int count = next.epollWait(epoll_, events.data(), static_cast<int>(events.size()), limit, signals);
    const int error = errno;
    glanceAt = now + kGlanceInterval;
    if (count == 0 && step == Plan::kSpin) continue;
    if (idle &&
        std::ranges::none_of(events.first(std::max(count, 0)), [&](auto event) { return isOwn(event); }))
      return count;

    if (step == Plan::kSleep) now = engine::steadyNow();
    const int kept = finishWait(events, std::max(count, 0), now);
    if (kept > 0) return kept;
    glanceAt = now;
    errno = error;
    if (count < 0 || now >= deadline) return std::min(count, 0);
  }
}

EventLoop::Plan EventLoop::plan(Time now, bool mayWait) {
  engine::ProcessEngine& engine = process_->engine();
  const bool heard = engine.poll(now);
  if (heard && std::exchange(spinning_, false)) {
    engine.waitCounters().spinHits++;
    spin_.onHit();
  } else if (heard) {
    spin_.expectAnswer();
  }
  if (sortReviewed() || !mayWait) return Plan::kReturn;
  const Time until = spin_.expecting() ? spin_.spinUntil(now) : Time::zero();
  if (now < until) {
    if (!std::exchange(spinning_, true)) yieldAt_ = now + kGlanceInterval;
    return Plan::kSpin;
  }
  if (until != Time::zero()) {
    engine.waitCounters().spinMisses++;
    spin_.onMiss(now);
  }
  spinning_ = false;
  sleeping_ = engine.beginSleep();
  return sleeping_ ? Plan::kSleep : Plan::kSpin;
}

// The kernel often wakes a peer on the waker's own core, where spinning would only keep it from answering.
// Yielding lets it run, and with both runnable the scheduler soon moves one to an idle core.
void EventLoop::pauseSpin(Time now) {
  if (!sharesCore_ && now < yieldAt_) {
    // The lock stays free meanwhile, for the other threads.
    for (int i = 0; i < 4; i++) engine::relax();
    return;
  }
  sched_yield();
  const Time after = engine::steadyNow();
  sharesCore_ = after - now >= engine::kShortestSwitch;
  yieldAt_ = after + kGlanceInterval;
}

int EventLoop::finishWait(std::span<epoll_event> events, int count, Time now) {
  engine::ProcessEngine& engine = process_->engine();
  const sockets::Lock lock(engine);
  if (std::exchange(sleeping_, false)) engine.endSleep();
  interrupted_ = false;
  count = dropOwnEvents(events, count);
  if (engine.poll(now)) spin_.expectAnswer();
  sortReviewed();
  return collect(events, count);
}

}  // namespace sdp::hooks
