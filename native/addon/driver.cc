#include "addon/driver.h"

#include <poll.h>
#include <sched.h>

#include <cerrno>
#include <utility>

#include "addon/delivery.h"
#include "fabric/shm/shm.h"

namespace sdp::addon {
namespace {

using namespace std::chrono_literals;

// Timers, signals and other sockets get their turn at least this often, plus the time of one round.
constexpr Time kSlice = 100us;
// A spin looks at the loop's other descriptors this often.
constexpr Time kGlanceInterval = 10us;
// A yield that takes this long has let another process run.
constexpr Time kShortestSwitch = 3us;
constexpr Time kTidyInterval = 1s;

int ceilMilliseconds(Time time) {
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(std::min<Time>(time, 1h)).count());
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

template <typename T>
Driver& driverOf(T* handle) {
  return *static_cast<Driver*>(handle->data);
}

}  // namespace

Driver::Driver(uv_loop_t* loop, Budget& budget)
    : loop_(loop),
      stack_(budget),
      prepare_(makeHandle(uv_prepare_init, loop, this)),
      idle_(makeHandle(uv_idle_init, loop, this)),
      timer_(makeHandle(uv_timer_init, loop, this)) {}

Fabric* Driver::fabric(Transport transport, Failure& failure) {
  Attached& attached = attached_[static_cast<size_t>(transport)];
  if (attached.fabric) return attached.fabric.get();

  Opened<Fabric> opened =
      transport == Transport::kShm ? shm::openFabric() : verbs::openFabric(counters_.verbs);
  failure = std::move(opened.failure);
  if (!opened.value) return nullptr;
  attached.poll = makeHandle(uv_poll_init, loop_, this, opened.value->descriptor());
  if (!attached.poll) {
    failure = {Cause::kSystem, EMFILE, "uv_poll_init failed"};
    return nullptr;
  }
  attached.fabric = std::move(opened.value);
  uv_poll_start(attached.poll.get(), UV_READABLE,
                [](uv_poll_t* poll, int, int) { driverOf(poll).onReadable(poll); });
  uv_prepare_start(prepare_.get(), [](uv_prepare_t* prepare) { driverOf(prepare).beforeBlocking(); });
  return attached.fabric.get();
}

Time Driver::updateTime() {
  stack_.setTime(std::chrono::duration_cast<Time>(std::chrono::steady_clock::now().time_since_epoch()));
  return stack_.now();
}

void Driver::holdLoop(int change) {
  holds_ += change;
  (holds_ > 0 ? uv_ref : uv_unref)(asHandle(prepare_));
}

bool Driver::pollFabrics() {
  bool any = false;
  for (Attached& attached : attached_) any |= attached.fabric && attached.fabric->poll();
  return any;
}

bool Driver::round() {
  // Nothing may time out while its answer waits unread.
  if (updateTime() >= stack_.deadline()) {
    for (Attached& attached : attached_) {
      if (attached.fabric) attached.fabric->onReadable();
    }
  }
  const bool polled = pollFabrics();
  const bool worked = stack_.run() || polled;
  // Timers and clearing up after a failed dial are work too, but nothing answers them.
  if (polled) expectAnswer();
  mayBeUntidy_ |= worked;
  return worked;
}

void Driver::onReadable(uv_poll_t* poll) {
  counters_.wakeUps++;
  expectAnswer();
  updateTime();
  for (Attached& attached : attached_) {
    if (attached.poll.get() == poll) attached.fabric->onReadable();
  }
  round();
}

void Driver::beforeBlocking() {
  uv_idle_stop(idle_.get());
  asleep_ = false;
  ++*turn_;
  round();
  if (stack_.now() >= nextTidy()) tidy();
  policy_.onTurn(stack_.now(), kSlice);
  const Time sliceEnd = stack_.now() + kSlice;
  while (policy_.expecting() || !arm()) {
    if (loopHasWork() || stack_.now() >= sliceEnd) return keepFromBlocking();
    if (round()) continue;
    const Spin outcome = spin();
    if (outcome == Spin::kInterrupted) return keepFromBlocking();
    if (outcome == Spin::kHit) stack_.run();
  }
  asleep_ = true;
  setTimer();
}

// Immediates, due timers and closing handles all make it zero.
bool Driver::loopHasWork() const { return uv_backend_timeout(loop_) == 0; }

Driver::Spin Driver::spin() {
  Time now = stack_.now();
  const Time until = policy_.spinUntil(now);
  if (until == Time::zero()) return Spin::kMissed;
  for (Time glanceAt = now + kGlanceInterval; now < until; now = updateTime()) {
    if (pollFabrics()) {
      counters_.spinHits++;
      mayBeUntidy_ = true;
      policy_.onHit();
      return Spin::kHit;
    }
    if (now >= glanceAt) {
      if (loopHasNews()) return Spin::kInterrupted;
      giveWay();
      glanceAt = stack_.now() + kGlanceInterval;
    } else {
      sharesCore_ ? giveWay() : relax();
    }
  }
  counters_.spinMisses++;
  policy_.onMiss(now);
  return Spin::kMissed;
}

bool Driver::loopHasNews() {
  pollfd others{uv_backend_fd(loop_), POLLIN, 0};
  uv_update_time(loop_);
  return ::poll(&others, 1, 0) != 0 || loopHasWork();
}

// The kernel often wakes a peer on the waker's own core, where spinning would only keep it from answering.
// Yielding lets it run, and with both runnable the scheduler soon moves one to an idle core.
void Driver::giveWay() {
  const Time before = updateTime();
  sched_yield();
  sharesCore_ = updateTime() - before >= kShortestSwitch;
}

bool Driver::arm() {
  bool armed = !stack_.ready();
  for (Attached& attached : attached_) armed = armed && (!attached.fabric || attached.fabric->arm());
  return armed;
}

// An active idle handle keeps the loop from blocking, so it comes back after one turn.
void Driver::keepFromBlocking() {
  uv_idle_start(idle_.get(), [](uv_idle_t*) {});
}

Time Driver::nextTidy() {
  if (mayBeUntidy_ && tidyAt_ == kNever) tidyAt_ = stack_.now() + kTidyInterval;
  return tidyAt_;
}

void Driver::tidy() {
  trimmer_.observe(stack_.budget().bytes);
  mayBeUntidy_ = tidyDeliveryBlocks();
  for (Attached& attached : attached_) {
    if (attached.fabric && attached.fabric->untidy()) attached.fabric->tidy();
    mayBeUntidy_ |= attached.fabric && attached.fabric->untidy();
  }
  tidyAt_ = kNever;
}

void Driver::setTimer() {
  const Time now = stack_.now();
  const Time deadline = std::min(stack_.deadline(), nextTidy());
  if (deadline >= timerAt_) return;
  timerAt_ = deadline;
  uv_update_time(loop_);
  // It only wakes the loop: the next round does what is due.
  uv_timer_start(
      timer_.get(), [](uv_timer_t* timer) { driverOf(timer).timerAt_ = kNever; },
      std::max(ceilMilliseconds(deadline - now), 1), 0);
}

void Driver::linger(Time limit) {
  const Time end = updateTime() + limit;
  for (round(); stack_.hasUnsent() && stack_.now() < end; round()) {
    if (!arm()) continue;
    std::array<pollfd, 2> descriptors{};
    for (size_t i = 0; i < attached_.size(); i++) {
      descriptors[i] = {attached_[i].fabric ? attached_[i].fabric->descriptor() : -1, POLLIN, 0};
    }
    const Time wait = std::max(std::min(end, stack_.deadline()) - stack_.now(), Time::zero());
    ::poll(descriptors.data(), descriptors.size(), ceilMilliseconds(wait));
    for (size_t i = 0; i < attached_.size(); i++) {
      if (descriptors[i].revents != 0) attached_[i].fabric->onReadable();
    }
  }
}

}  // namespace sdp::addon
