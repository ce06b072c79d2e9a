#include "engine/background_thread.h"

#include <sched.h>
#include <sys/eventfd.h>

#include <ctime>
#include <mutex>
#include <utility>

#include "fabric/os/thread.h"

namespace sdp::engine {
namespace {

// Parking and being woken cost more than a nap, so sparse traffic should not cause them for each message.
constexpr Time kQuietBeforeParking = 2 * BackgroundThread::kLongNap;
// A garbage collection or a large request keeps a program away for less than this.
constexpr Time kLongAbsence = std::chrono::milliseconds(5);
// A program that has just blocked is likely to again.
constexpr Time kShortNapsAfterWork = std::chrono::milliseconds(50);
// 3% of a short nap. Where one costs more, as under emulation, every wait here is that much longer.
constexpr Time kAffordableNap = std::chrono::microseconds(30);
constexpr double kMostStretch = 16;

Time threadCpuTime() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + Time(used.tv_nsec / 1000);
}

// A look at the program is not worth interrupting it for. A batch thread keeps its share of a busy core.
void giveUpPreemption() {
  int policy = 0;
  sched_param parameters{};
  if (pthread_getschedparam(pthread_self(), &policy, &parameters) == 0 && policy == SCHED_OTHER)
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &parameters);
}

}  // namespace

void BackgroundThread::start() {
  if (thread_ || stopping()) return;
  if (!interrupts_) interrupts_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!interrupts_) return;
  thread_ = startThread("sdp-net", [this] {
    giveUpPreemption();
    run();
  });
}

void BackgroundThread::stop() {
  stopping_.store(true, std::memory_order_relaxed);
  if (!thread_) return;
  interrupt();
  pthread_join(*thread_, nullptr);
  thread_.reset();
}

void BackgroundThread::interrupt() {
  phase_.store(Phase::kShortNap, std::memory_order_relaxed);
  eventfd_write(interrupts_.get(), 1);
}

// Says whether it was interrupted.
bool BackgroundThread::sleep(Time deadline, const Engine::Descriptors& fabrics) {
  if (!sleepUntil(deadline, interrupts_.get(), fabrics)) return false;
  eventfd_t count = 0;
  eventfd_read(interrupts_.get(), &count);
  return true;
}

// Says whether it was interrupted.
bool BackgroundThread::nap(Time length) {
  const Time used = threadCpuTime();
  if (sleep(steadyNow() + stretched(length))) return true;
  cheapestNap_ = std::min(cheapestNap_, threadCpuTime() - used);
  return false;
}

Time BackgroundThread::stretched(Time time) const {
  if (cheapestNap_ == kNever) return time;
  return std::chrono::ceil<Time>(time * std::clamp(1.0 * cheapestNap_ / kAffordableNap, 1.0, kMostStretch));
}

void BackgroundThread::run() {
  while (!stopping()) {
    napUntilParked();
    stayParked();
  }
}

void BackgroundThread::napUntilParked() {
  Time activeAt = steadyNow();
  for (Time length = kGrace; !stopping();) {
    phase_.store(length == kGrace ? Phase::kShortNap : Phase::kLongNap, std::memory_order_relaxed);
    if (nap(length)) {
      length = kGrace;
      continue;
    }
    const Time now = steadyNow();
    if (active_.exchange(false, std::memory_order_relaxed)) activeAt = now;
    const bool quiet = now - activeAt >= stretched(kQuietBeforeParking);
    bool hurried = hurried_.exchange(false, std::memory_order_relaxed);
    if (quiet || now - lastSeen_.load(std::memory_order_relaxed) >= stretched(kGrace)) {
      hurried |= !serve(quiet);
      if (phase_.load(std::memory_order_relaxed) == Phase::kParked) return;
    }
    length = hurried || now - workedAt_ < kShortNapsAfterWork ? kGrace : kLongNap;
  }
}

// Once it has stood in for the program, it answers at once until the program is back.
void BackgroundThread::stayParked() {
  while (!stopping() && !sleep(deadline_, descriptors_)) {
    // If it is not standing in, a nap comes next, which is the program's time to wake.
    gracedAbsence_ = lastSeen_.load(std::memory_order_relaxed);
    const bool standingIn = workedAt_ > gracedAbsence_;
    if (!standingIn || !serve(true)) return;
  }
}

// Does all that is pending. It parks if told to, or if it has taken over, since the peers will answer. Input
// alone, in a short absence, is not worth being woken for each message. False if it should look again soon.
bool BackgroundThread::serve(bool park) {
  const Time seen = lastSeen_.load(std::memory_order_relaxed);
  for (bool worked = false;;) {
    const std::unique_lock lock(lock_, std::try_to_lock);
    if (!lock || stopping() || lastSeen_.load(std::memory_order_relaxed) != seen) return false;
    const Time now = steadyNow();
    const Time deadline = engine_.deadline();
    // A program that sleeps for want of work is not late until the work has waited.
    if (programAsleep_ && gracedAbsence_ != seen) {
      const bool pending = now >= deadline || isReadable(engine_.descriptors());
      if (pending) gracedAbsence_ = seen;
      if (pending || !park) return !pending;
    }
    const bool isLong = now - seen >= stretched(kLongAbsence);
    const bool hadUnsent = engine_.stack().counters().unsentBytes > 0 || engine_.stage().batching();
    if (engine_.standIn(now, isLong ? Engine::Absence::kLong : Engine::Absence::kShort)) {
      wakeProgram_();
      if (std::exchange(countedAbsence_, seen) != seen) takeovers_.fetch_add(1, std::memory_order_relaxed);
      if (!isLong && !hadUnsent) continue;
      workedAt_ = now;
      worked = true;
      continue;
    }
    if (!engine_.arm()) continue;
    if (engine_.deadline() < deadline) wakeProgram_();
    // The program adds to a batch without a word to this thread.
    if (engine_.stage().batching()) return false;
    if (park || worked) {
      descriptors_ = engine_.descriptors();
      const bool leftInput = !isLong && engine_.sockets().mayHaveEvents();
      deadline_ = std::min(engine_.deadline(), leftInput ? seen + stretched(kLongAbsence) : kNever);
      phase_.store(Phase::kParked, std::memory_order_relaxed);
    }
    return true;
  }
}

}  // namespace sdp::engine
