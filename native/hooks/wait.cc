#include "hooks/wait.h"

#include "hooks/access.h"
#include "hooks/candidates.h"
#include "hooks/epoll_set.h"
#include "hooks/host.h"
#include "hooks/libc.h"

namespace sdp::hooks {
namespace {

// Longer timeouts would overflow the clock.
constexpr time_t kLongestSeconds = time_t{100} * 365 * 24 * 3600;

bool allRestart(uint64_t signals) {
  for (; signals != 0; signals &= signals - 1) {
    struct sigaction action{};
    sigaction(std::countr_zero(signals) + 1, nullptr, &action);
    if ((action.sa_flags & SA_RESTART) == 0) return false;
  }
  return true;
}

}  // namespace

[[gnu::hot]] void Awaited::prepare(int fd) {
  Slot* slot = useSlot(fd);
  if (slot == nullptr) return;
  if (slot->kind == Slot::Kind::kListener) host.onServing(fd);
  joinIfDue(fd, *slot);
}

[[gnu::hot]] void Awaited::add(int fd) {
  Slot* slot = slotOf(fd);
  if (slot == nullptr) return;
  slot->callers++;
  if (slot->kind == Slot::Kind::kTracked || EpollSet::hasMembers(*slot)) {
    slot->callers--;
    needsHooks_ = true;
  } else {
    count_ < few_.size() ? void(few_[count_++] = slot) : more_.push_back(slot);
  }
}

[[gnu::hot]] Awaited::~Awaited() {
  const int error = errno;
  for (const std::span<Slot* const> slots :
       {std::span<Slot* const>(few_).first(count_), std::span<Slot* const>(more_)}) {
    for (Slot* slot : slots) {
      if (--slot->callers == 0 && slot->set != nullptr) EpollSet::onLibcCallsEnded(*slot);
    }
  }
  errno = error;
}

bool isValid(const timespec* timeout) {
  return timeout == nullptr ||
         (timeout->tv_sec >= 0 && timeout->tv_nsec >= 0 && timeout->tv_nsec < 1'000'000'000);
}

[[gnu::hot]] Time deadlineAfter(const timespec* timeout) {
  if (timeout == nullptr || timeout->tv_sec > kLongestSeconds) return kNever;
  if (timeout->tv_sec == 0 && timeout->tv_nsec == 0) return {};
  // The clock is rounded down, and a wait must not end early.
  return engine::steadyNow() + Time(1) +
         std::chrono::ceil<Time>(std::chrono::seconds(timeout->tv_sec) +
                                 std::chrono::nanoseconds(timeout->tv_nsec));
}

[[gnu::hot]] Time deadlineAfter(int milliseconds) {
  const timespec span{milliseconds / 1000, milliseconds % 1000 * 1'000'000L};
  return deadlineAfter(milliseconds < 0 ? nullptr : &span);
}

TimeLeft::TimeLeft(Time deadline) {
  if (deadline == kNever) return;
  const std::chrono::nanoseconds left =
      deadline == Time::zero() ? deadline : std::max(deadline - engine::steadyNow(), Time::zero());
  span_ = {left.count() / 1'000'000'000, left.count() % 1'000'000'000};
}

[[gnu::hot]] int sleepOn(std::span<pollfd> descriptors, const Sleeper::Until& until, bool* restarts,
                         bool* fromKernel) {
  sigset_t usual;
  bool changedMask = false;
  int result = 0;
  {
    const OwnCalls own;
    result = Sleeper::own().wait(own, descriptors, until, fromKernel);
    if (result == -EINTR && restarts != nullptr) *restarts = allRestart(thisThread.deferredSignals);
    // The program may block those signals outside the call, and their handlers must still run.
    changedMask = result == -EINTR && until.signals != nullptr;
    if (changedMask) pthread_sigmask(SIG_SETMASK, nullptr, &usual);
    for (uint64_t rest = changedMask ? thisThread.deferredSignals.load() : 0; rest != 0; rest &= rest - 1) {
      if ((thisThread.blockedAnyway & rest & -rest) == 0) sigdelset(&usual, std::countr_zero(rest) + 1);
    }
    if (changedMask) thisThread.deferredSignals = thisThread.blockedAnyway = 0;
  }
  if (changedMask) {
    pthread_sigmask(SIG_SETMASK, until.signals, nullptr);
    pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  }
  return result;
}

[[gnu::hot]] int waitFor(std::span<pollfd> descriptors, const Sleeper::Until& until, bool* restarts) {
  for (;;) {
    for (const pollfd& each : descriptors) Awaited::prepare(each.fd);
    Awaited awaited;
    for (const pollfd& each : descriptors) awaited.add(each.fd);
    if (!awaited.needsHooks()) {
      // A blocking call goes on in the kernel, which knows best whether to restart it.
      if (restarts != nullptr) return 0;
      return static_cast<int>(fromLibc(
          next.ppoll(descriptors.data(), descriptors.size(), TimeLeft(until.deadline).get(), until.signals)));
    }
    const int result = sleepOn(descriptors, until, restarts, nullptr);
    if (result != 0 || engine::steadyNow() >= until.deadline) return result;
  }
}

}  // namespace sdp::hooks
