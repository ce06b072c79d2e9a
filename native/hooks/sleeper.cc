#include "hooks/sleeper.h"

#include "socket/descriptor_share.h"

#include <sys/eventfd.h>

#include "hooks/access.h"
#include "hooks/epoll_set.h"
#include "hooks/libc.h"

namespace sdp::hooks {
namespace {

// Only for a thread that could not get an eventfd.
constexpr Time kLongestDeafSleep = std::chrono::milliseconds(2);
constexpr uint32_t kAlwaysReported = POLLERR | POLLHUP | POLLNVAL;

uint32_t wantedBy(const pollfd& descriptor) {
  return static_cast<uint16_t>(descriptor.events) | kAlwaysReported;
}

}  // namespace

Pollable::~Pollable() {
  for (const Watch& watch : watches_) watch.sleeper->onGone(*this);
}

void Pollable::unwatch(const Sleeper& sleeper) {
  std::erase_if(watches_, [&](const Watch& watch) { return watch.sleeper == &sleeper; });
}

void Pollable::wakeWatchers() {
  if (watches_.empty()) return;
  for (const Watch& watch : watches_) {
    const Events now = events(watch.wanted);
    if ((now.ready & watch.wanted) != 0 || ((now.withheld ^ watch.withheld) & watch.wanted) != 0)
      watch.sleeper->wake();
  }
}

void Pollable::wakeAllWatchers() {
  for (const Watch& watch : watches_) watch.sleeper->wake();
}

[[gnu::hot]] Pollable* pollableOf(int fd) {
  const Slot* slot = table.find(fd);
  if (slot == nullptr || isInherited(*slot)) return nullptr;
  if (slot->kind == Slot::Kind::kTracked) return slot->socket;
  return slot->kind == Slot::Kind::kEpoll ? slot->set.load() : nullptr;
}

Sleeper::Sleeper(sockets::Process& process) : engine_(process.engine()) {
  spinner_.setLimit(spinLimit_);
  spinner_.expectAnswer();
}

// Its thread may have been cancelled in its sleep.
Sleeper::~Sleeper() {
  const sockets::Lock lock(engine_);
  endSleep();
  unwatchAll();
  thisThread.wakeUps = -1;
}

Sleeper& Sleeper::own() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void*) { delete std::exchange(own_, nullptr); });
    return made;
  }();
  if (own_ == nullptr) pthread_setspecific(key, own_ = new Sleeper(*sockets::Process::get()));
  return *own_;
}

void Sleeper::forgetAll() {
  own_ = doorkeeper_ = nullptr;
  asleepCount_ = 0;
  thisThread.wakeUps = -1;
}

void Sleeper::wake() {
  hasNews_ = true;
  if (asleep_ && !std::exchange(woken_, true)) eventfd_write(wakeUps_.get(), 1);
}

void Sleeper::onGone(Pollable& pollable) {
  std::erase(watched_, &pollable);
  hasChanged_ = true;
  wake();
}

[[gnu::hot]] void Sleeper::unwatchAll() {
  for (Pollable* pollable : watched_) pollable->unwatch(*this);
  watched_.clear();
}

// Gives the events that need no system call, and lists what to ask the kernel.
[[gnu::hot]] int Sleeper::look(std::span<pollfd> descriptors, bool watches) {
  unwatchAll();
  hasNews_ = false;
  kernel_.assign(descriptors.begin(), descriptors.end());
  int ready = 0;
  knowsAll_ = true;
  for (size_t i = 0; i < descriptors.size(); i++) {
    Pollable* pollable = pollableOf(descriptors[i].fd);
    const Pollable::Events events =
        pollable != nullptr ? pollable->events(wantedBy(descriptors[i])) : Pollable::Events{};
    descriptors[i].revents = static_cast<short>(events.ready & wantedBy(descriptors[i]));
    kernel_[i].events = static_cast<short>(kernel_[i].events & ~events.withheld);
    ready += descriptors[i].revents != 0 ? 1 : 0;
    knowsAll_ = knowsAll_ && events.knowsInput && (descriptors[i].events & ~POLLERR) == POLLIN;
    // It has left since the wait began, and nothing keeps it from joining again.
    if (const Slot* slot = table.find(descriptors[i].fd, Slot::Kind::kCandidate))
      hasChanged_ |= slot->callers == 0;
    if (pollable == nullptr || !watches || ready > 0) continue;
    pollable->watch(*this, wantedBy(descriptors[i]), events.withheld);
    watched_.push_back(pollable);
  }
  kernel_.push_back({engine_.links().doorbells().descriptor(), POLLIN, 0});
  kernel_.push_back({-1, POLLIN, 0});
  return ready;
}

bool Sleeper::beginSleep() {
  if (!wakeUps_ && sockets::DescriptorShare::now().hasRoomFor(1)) {
    wakeUps_ = Descriptor(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    thisThread.wakeUps = wakeUps_.get();
  }
  if (!engine_.beginSleep()) return false;
  asleep_ = true;
  asleepCount_++;
  if (doorkeeper_ == nullptr) doorkeeper_ = this;
  engine_.setThreadWatchesDoorbells(false);
  return true;
}

[[gnu::hot]] void Sleeper::endSleep() {
  if (!std::exchange(asleep_, false)) return;
  engine_.endSleep();
  asleepCount_--;
  woken_ = false;
  if (doorkeeper_ == this) doorkeeper_ = nullptr;
  engine_.setThreadWatchesDoorbells(doorkeeper_ == nullptr && asleepCount_ > 0);
}

int Sleeper::askKernel(const OwnCalls& own, Time timeout, const sigset_t* signals) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(timeout);
  const timespec span{seconds.count(), std::chrono::nanoseconds(timeout - seconds).count()};
  const auto ask = [&] {
    // From here on, a signal also writes to wakeUps_.
    if (thisThread.deferredSignals != 0) return int64_t{-EINTR};
    return fromLibc(next.ppoll(kernel_.data(), kernel_.size(), timeout == kNever ? nullptr : &span, signals));
  };
  return static_cast<int>(timeout == Time::zero() ? ask() : own.whileAsleep(ask));
}

int Sleeper::merge(std::span<pollfd> descriptors, bool* fromKernel) {
  int ready = 0;
  for (size_t i = 0; i < descriptors.size(); i++) {
    Pollable* pollable = pollableOf(descriptors[i].fd);
    uint32_t found = static_cast<uint16_t>(kernel_[i].revents);
    if (found != 0) spinner_.onKernelEvent();
    if (found != 0 && fromKernel != nullptr) *fromKernel = true;
    if (pollable != nullptr) {
      if (found != 0) found = pollable->confirm(found);
      const Pollable::Events events = pollable->events(wantedBy(descriptors[i]));
      found = ((found & ~events.withheld) | events.ready) & wantedBy(descriptors[i]);
    }
    descriptors[i].revents = static_cast<short>(found);
    ready += found != 0 ? 1 : 0;
  }
  return ready;
}

[[gnu::hot]] int Sleeper::wait(const OwnCalls& own, std::span<pollfd> descriptors, const Until& until,
                               bool* fromKernel) {
  Time now = engine::steadyNow();
  spinner_.beginWait(now);
  for (bool first = true;; first = false, now = engine::steadyNow()) {
    const bool mayWait = now < until.deadline;
    int ready = 0;
    bool isDoorkeeper = true;
    Time timeout{};
    {
      const sockets::Lock lock(engine_);
      spinner_.poll(engine_, now);
      if (first) hasChanged_ = false;
      if (first || hasNews_) ready = look(descriptors, mayWait);
      if (first && !until.mayBePartial && !(knowsAll_ && mayWait)) glanceAt_ = now;
      if (ready > 0 && now < glanceAt_) return unwatchAll(), ready;
      if (ready == 0 && mayWait && !hasChanged_ && !spinner_.shouldSpin(engine_, now) && beginSleep()) {
        timeout = until.deadline == kNever ? kNever : until.deadline - now;
        if (!wakeUps_) timeout = std::min(timeout, kLongestDeafSleep);
        isDoorkeeper = doorkeeper_ == this;
      }
    }
    const bool isInterrupted = thisThread.deferredSignals.load(std::memory_order_relaxed) != 0;
    if (timeout == Time::zero() && ready == 0 && mayWait && now < glanceAt_ && !isInterrupted) {
      spinner_.pause(now);
      continue;
    }
    pollfd& doorbells = kernel_[descriptors.size()];
    pollfd& wakeUps = kernel_.back();
    doorbells.events = isDoorkeeper ? POLLIN : 0;
    wakeUps.fd = timeout != Time::zero() ? wakeUps_.get() : -1;
    // A signal that the mask lets in does not end a call that has events.
    const int count = askKernel(own, timeout, ready > 0 ? nullptr : until.signals);
    if (timeout != Time::zero()) now = engine::steadyNow();
    glanceAt_ = spinner_.onGlance(now, count > 0);
    if (count <= 0) std::ranges::for_each(kernel_, [](pollfd& each) { each.revents = 0; });
    if (count == 0 && ready == 0 && timeout == Time::zero() && mayWait && !hasChanged_) continue;

    const sockets::Lock lock(engine_);
    endSleep();
    if (eventfd_t ignored = 0; wakeUps.revents != 0) eventfd_read(wakeUps.fd, &ignored);
    if (doorbells.revents != 0) {
      engine_.links().doorbells().dispatch();
      engine_.waitCounters().wakeUps++;
    }
    if (engine_.poll(now)) spinner_.expectAnswer();
    ready = merge(descriptors, fromKernel);
    const int error = thisThread.deferredSignals != 0 ? -EINTR : std::min(count, 0);
    if (ready > 0 || error != 0 || hasChanged_ || now >= until.deadline)
      return unwatchAll(), ready > 0 ? ready : error;
    hasNews_ = true;
  }
}

}  // namespace sdp::hooks
