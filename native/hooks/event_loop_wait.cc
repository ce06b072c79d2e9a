// How a loop waits: it spins for a moment where an answer is likely, and then sleeps on its set.
#include "hooks/event_loop.h"
#include "hooks/libc.h"

namespace sdp::hooks {

[[gnu::hot]] int EventLoop::wait(std::span<epoll_event> events, int timeout, const sigset_t* signals) {
  engine::ProcessEngine& engine = process_->engine();
  Time now = engine::steadyNow();
  const Time deadline = timeout < 0 ? kNever : now + std::chrono::milliseconds(timeout);
  spin_.beginWait(now);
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
      spin_.pause(now);
      continue;
    }
    const int limit = step == Plan::kSleep ? engine::millisecondsUntil(deadline, now) : 0;
    int count = next.epoll_pwait(epoll_, events.data(), static_cast<int>(events.size()), limit, signals);
    const int error = errno;
    glanceAt = spin_.onGlance(now, count > 0);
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
  spin_.poll(engine, now);
  if (sortReviewed() || !mayWait) return Plan::kReturn;
  if (spin_.shouldSpin(engine, now)) return Plan::kSpin;
  sleeping_ = engine.beginSleep();
  return sleeping_ ? Plan::kSleep : Plan::kSpin;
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
