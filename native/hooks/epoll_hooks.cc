// epoll. A loop of Node's has an EventLoop, and any other set an EpollSet.
#include "hooks/access.h"
#include "hooks/candidates.h"
#include "hooks/host.h"
#include "hooks/libc.h"
#include "hooks/wait.h"

namespace sdp::hooks {
namespace {

using Kind = Slot::Kind;

int beginSet(int epoll) {
  if (Slot* slot = host.standDown != nullptr ? renew(epoll) : nullptr) slot->kind = Kind::kEpoll;
  return epoll;
}

// `libc` makes the program's call, as it is the first time and otherwise until the deadline that it is given.
template <typename Libc>
[[gnu::hot]] int waitOnSet(int epoll, epoll_event* events, int most, Time deadline, const sigset_t* signals,
                           Libc libc) {
  const std::span<epoll_event> room(events, std::max(most, 0));
  for (bool first = true;; first = false) {
    Slot* slot = events != nullptr && most > 0 ? useSlot(epoll) : nullptr;
    if (slot == nullptr || slot->kind != Kind::kEpoll) return libc(first);
    int count = 0;
    bool fromKernel = false;
    if (Awaited awaited; awaited.add(epoll), !awaited.needsHooks()) {
      count = libc(first);
      if (count <= 0 || slot->set == nullptr) return count;
    } else {
      pollfd set{epoll, POLLIN, 0};
      const int result =
          sleepOn({&set, 1}, {deadline, signals, deadline != Time::zero()}, nullptr, &fromKernel);
      if (result < 0) return static_cast<int>(toLibc(result));
    }
    {
      const sockets::Lock lock(sockets::Process::get()->engine());
      const int share = slot->set.load()->shareOfKernel(most);
      if (fromKernel && share > 0) count = std::max(next.epoll_pwait(epoll, events, share, 0, nullptr), 0);
      count = slot->set.load()->collect(room, count);
    }
    if (count > 0 || engine::steadyNow() >= deadline) return count;
  }
}

[[gnu::hot]] int waitOnSet(int epoll, epoll_event* events, int most, int timeout, const sigset_t* signals) {
  if (table.find(epoll, Kind::kEpoll) == nullptr)
    return next.epoll_pwait(epoll, events, most, timeout, signals);
  const Time deadline = deadlineAfter(timeout);
  return waitOnSet(epoll, events, most, deadline, signals, [&](bool first) {
    return next.epoll_pwait(epoll, events, most,
                            first ? timeout : engine::millisecondsUntil(deadline, engine::steadyNow()),
                            signals);
  });
}

std::optional<epoll_event> registrationIn(const Slot& slot, int epoll) {
  for (const Slot::Registration& each : slot.registrations) {
    if (each.epoll == epoll) return each.event();
  }
  return std::nullopt;
}

bool hasOneShot(const Slot& slot, int epoll) {
  return slot.kind == Kind::kCandidate &&
         (registrationIn(slot, epoll).value_or(epoll_event{}).events & EPOLLONESHOT) != 0;
}

// Whether the hooks can stand in for the kernel in such a call.
bool isFollowable(int epoll, int operation, const epoll_event* event) {
  const Slot* set = useSlot(epoll);
  if (set == nullptr || set->kind != Kind::kEpoll) return false;
  const bool sets = operation == EPOLL_CTL_ADD || operation == EPOLL_CTL_MOD;
  return operation == EPOLL_CTL_DEL || (sets && event != nullptr && (event->events & EPOLLEXCLUSIVE) == 0);
}

}  // namespace

int sdp_epoll_create(int size) { return beginSet(next.epoll_create(size)); }
int sdp_epoll_create1(int flags) { return beginSet(next.epoll_create1(flags)); }

[[gnu::hot]] int sdp_epoll_ctl(int epoll, int operation, int fd, epoll_event* event) {
  const auto libc = [&] {
    if (Slot* set = slotOf(epoll); set != nullptr && set->kind == Kind::kEpoll && !isInherited(*set))
      EpollSet::beforeControl(*set, fd);
    return next.epoll_ctl(epoll, operation, fd, event);
  };
  if (EventLoop* loop = EventLoop::ofThread()) loop->onInterestsChanged();
  for (Slot* slot = nullptr; (slot = useSlot(fd)) != nullptr && !slot->tracking.loop;) {
    if (slot->kind == Kind::kListener && operation == EPOLL_CTL_ADD) host.onServing(fd);
    if (slot->kind == Kind::kListener || slot->kind == Kind::kExcluded) break;
    // A set inside another is ready only when the kernel knows of a reason.
    if (slot->kind == Kind::kEpoll || !isFollowable(epoll, operation, event)) return leaveAnyway(fd), libc();
    const bool isOneShot = operation != EPOLL_CTL_DEL && (event->events & EPOLLONESHOT) != 0;
    // Once the kernel has armed a one-shot event, the socket may be another thread's. So all else comes
    // first.
    if (isOneShot && operation == EPOLL_CTL_MOD && hasOneShot(*slot, epoll))
      joinIfDue(fd, *slot, {.rearms = true});
    std::optional<int> result;
    bool isRecorded = true;
    if (const LibcCall call{*slot}) {
      const std::optional<epoll_event> recorded = registrationIn(*slot, epoll);
      isRecorded = recordRegistration(*slot, epoll, operation, event);
      result = fromLibc(libc());
      if (result != 0)
        recordRegistration(*slot, epoll, recorded ? EPOLL_CTL_MOD : EPOLL_CTL_DEL,
                           recorded ? &*recorded : nullptr);
    } else if (const Access socket{slot}) {
      result = EpollSet::control(epoll, operation, *socket, event);
    }
    if (!isRecorded && result == 0) leaveAnyway(fd);
    if (result == 0 && operation != EPOLL_CTL_DEL && !isOneShot) joinIfDue(fd, *slot);
    if (result) return static_cast<int>(toLibc(*result));
  }
  return libc();
}

[[gnu::hot]] int sdp_epoll_wait(int epoll, epoll_event* events, int most, int timeout) {
  return waitOnSet(epoll, events, most, timeout, nullptr);
}

[[gnu::hot]] int sdp_epoll_pwait(int epoll, epoll_event* events, int most, int timeout,
                                 const sigset_t* signals) {
  EventLoop* loop = EventLoop::ofThread();
  if (loop == nullptr || loop->epoll() != epoll || most <= 0)
    return waitOnSet(epoll, events, most, timeout, signals);
  return loop->wait({events, static_cast<size_t>(most)}, timeout, signals);
}

int sdp_epoll_pwait2(int epoll, epoll_event* events, int most, const timespec* timeout,
                     const sigset_t* signals) {
  if (!isValid(timeout) || next.epoll_pwait2.find() == nullptr)
    return next.epoll_pwait2(epoll, events, most, timeout, signals);
  const Time deadline = deadlineAfter(timeout);
  return waitOnSet(epoll, events, most, deadline, signals, [&](bool first) {
    return next.epoll_pwait2(epoll, events, most, first ? timeout : TimeLeft(deadline).get(), signals);
  });
}

}  // namespace sdp::hooks
