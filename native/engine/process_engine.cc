#include "engine/process_engine.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "fabric/os/system_failure.h"
#include "fabric/os/thread.h"

namespace sdp::engine {
namespace {

constexpr Time kLinkTrimInterval = std::chrono::seconds(1);
// A caller does this many rounds for others at most, and leaves the rest to the background thread.
constexpr int kRoundsPerCall = 8;
// The thread's timers run at multiples of this, so that thousands of streams can't wake it thousands of
// times.
constexpr Time kTimerGrain = std::chrono::milliseconds(2);

Time roundUp(Time time) { return time == kNever ? time : (time / kTimerGrain + 1) * kTimerGrain; }

}  // namespace

ProcessEngine::ProcessEngine(Budget& budget)
    : links_(budget, control_),
      stack_(budget),
      interrupts_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
      open_(interrupts_ && control_.descriptor() >= 0 && links_.doorbells().descriptor() >= 0) {}

Failure ProcessEngine::startThread() {
  threadStarted_ = threadStarted_ || startDetachedThread("sdp-net", [this] { runThread(); });
  return threadStarted_ ? Failure{} : systemFailure("pthread_create", EAGAIN);
}

bool ProcessEngine::poll(Time now) {
  const bool heard = links_.poll();
  // A connection passes its news to its stream in one round, and that to the program in the next.
  for (int round = 0; round < 2 && stack_.ready(); round++) stack_.run(now);
  return heard;
}

void ProcessEngine::pollControl() {
  control_.dispatch();
  links_.poll();
}

bool ProcessEngine::beginSleep() {
  if (stack_.ready() || !links_.arm()) return false;
  sleepers_++;
  return true;
}

// A thread that sleeps counts on the doorbells, which this thread's polling may have turned off.
void ProcessEngine::settle() {
  bool unfinished = false;
  for (int round = 0; stack_.ready() || (sleepers_ > 0 && !links_.arm()); round++) {
    unfinished = round == kRoundsPerCall;
    if (unfinished) break;
    if (!stack_.ready()) links_.poll();
    stack_.run(steadyNow());
  }
  if (trimAt_ == kNever && links_.needsTrim()) trimAt_ = steadyNow() + kLinkTrimInterval;
  if (threadWakesAt_ == Time::zero() || (!unfinished && deadline() >= threadWakesAt_)) return;
  threadWakesAt_ = {};
  eventfd_write(interrupts_.get(), 1);
}

void ProcessEngine::trimIfDue(Time now) {
  if (now < trimAt_) return;
  trimAt_ = kNever;
  links_.trim();
}

void ProcessEngine::runThread() {
  for (;;) {
    int timeout = 0;
    {
      const std::lock_guard lock(mutex_);
      threadWakesAt_ = {};
      eventfd_t count = 0;
      eventfd_read(interrupts_.get(), &count);
      pollControl();
      const Time now = steadyNow();
      trimIfDue(now);
      stack_.run(now);
      settle();
      const bool busy = stack_.ready() || (sleepers_ > 0 && !links_.arm());
      threadWakesAt_ = deadline();
      if (!busy) timeout = millisecondsUntil(roundUp(threadWakesAt_), now);
    }
    std::array<pollfd, 2> watched{{{control_.descriptor(), POLLIN, 0}, {interrupts_.get(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), timeout);
  }
}

}  // namespace sdp::engine
