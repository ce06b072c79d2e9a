#include "hooks/candidates.h"

#include "hooks/access.h"
#include "hooks/epoll_set.h"
#include "hooks/host.h"
#include "hooks/short_connections.h"

namespace sdp::hooks {
namespace {

using Kind = Slot::Kind;

// A join takes about as long as this many calls save.
constexpr uint64_t kFirstTry = 32;
// A try is a few system calls. A longer pause would keep a stream on TCP long after a shortage has passed.
constexpr uint64_t kLongestPause = 4 << 10;

constinit std::atomic<int64_t> connectionCount{0};

// A transfer of a megabyte or two is over before a late join could help. So each megabyte of a connection
// that has ended lets a later one join at its start. It has then paid for that, even if it turns out to be
// short.
constexpr uint64_t kBytesPerEarlyJoin = 1'000'000;
constexpr uint64_t kMostEarlyJoins = 128;
constinit std::atomic<uint64_t> earlyJoins{0};

bool takeEarlyJoin() {
  uint64_t left = earlyJoins;
  return left > 0 && earlyJoins.compare_exchange_strong(left, left - 1);
}

// Nothing tells whether the kernel has disarmed a one-shot event. That doesn't matter when it is about to be
// armed.
bool knowsItsEvents(const Slot& slot, bool rearms) {
  int oneShots = 0;
  for (const Slot::Registration& each : slot.registrations)
    oneShots += each.epoll >= 0 && (each.events & EPOLLONESHOT) != 0 ? 1 : 0;
  return oneShots <= (rearms ? 1 : 0);
}

Failure whyItMustStay(int fd, const Slot& slot) {
  const bool isInUnseenSet = std::ranges::any_of(slot.registrations, [](const Slot::Registration& each) {
    const Slot* set = table.find(each.epoll, Kind::kEpoll);
    return each.epoll >= 0 && (set == nullptr || isInherited(*set));
  });
  if (isInUnseenSet || (host.seesAllCalls != nullptr && !host.seesAllCalls()))
    return {Cause::kNotHooked, ENOTSUP};
  if (host.isShortOfMemory != nullptr && host.isShortOfMemory()) return {Cause::kMemoryLimit, ENOMEM};
  return reserveAgainstChildren(fd, slot) ? Failure{} : Failure{Cause::kPassedOn, ECONNREFUSED};
}

}  // namespace

void makeCandidate(Slot& slot, bool eager) {
  slot.expectsBulk = !slot.tracking.loop && takeEarlyJoin();
  slot.nextTry = eager ? 0 : slot.expectsBulk ? 1 : kFirstTry;
  connectionCount++;
  watchForks();
  slot.kind = Kind::kCandidate;
}

void follow(int fd, Tracking tracking, Cause reason) {
  Slot* slot = renew(fd);
  if (slot == nullptr) return;
  slot->tracking = std::move(tracking);
  slot->reason = reason;
  slot->inode = 0;
  makeCandidate(*slot);
}

void onCandidateEnded(int fd, Slot& slot, Cause reason) {
  slot.reason = reason;
  connectionCount--;
  if (ShortConnections* destination = slot.tracking.destination)
    destination->onEnded(trafficOf(slot) < kFirstTry && reason != Cause::kPassedOn);
  if (const uint64_t earned = (slot.sent + slot.received) / kBytesPerEarlyJoin)
    earlyJoins = std::min(earlyJoins + earned, kMostEarlyJoins);
  if (host.onConnectionEnded != nullptr) host.onConnectionEnded(fd, slot);
}

bool hasConnections() { return connectionCount > 0; }

bool isShortage(Cause cause) {
  return cause == Cause::kDescriptors || cause == Cause::kServerDescriptors || cause == Cause::kMemoryLimit ||
         cause == Cause::kGaveWay || cause == Cause::kCaptured;
}

bool mayJoinLater(const Failure& failure) {
  const Cause cause = failure.cause;
  return cause == Cause::kClientUsedTcp || cause == Cause::kNoListener || cause == Cause::kNotInDirectory ||
         cause == Cause::kTimeout || cause == Cause::kUnverified || isShortage(cause);
}

void postponeJoin(Slot& slot) {
  const uint64_t traffic = trafficOf(slot);
  // A try during a capture costs no system call, and the end of one should show soon.
  const uint64_t recent = slot.reason == Cause::kCaptured ? 0 : traffic - slot.diverted.traffic;
  // A client's offer stands for a minute, so it can wait for longer.
  const uint64_t pause = std::min(slot.tracking.label.accepted ? recent / 4 : recent * 4, kLongestPause);
  slot.nextTry = std::max(traffic + std::max(pause, isShortage(slot.reason) ? kFirstTry : 0) + 1,
                          slot.tracking.loop ? kFirstTry : 0);
}

void tryJoining(int fd, Slot& slot, Occasion occasion) {
  // Starting a thread is not safe in a signal handler.
  if (slot.callers > 0 || thisThread.handlers > 0 || !knowsItsEvents(slot, occasion.rearms)) return;
  if (slot.tracking.loop && !slot.tracking.loop->runsOnThisThread()) return;
  const int error = errno;
  if (host.beforeJoin != nullptr) host.beforeJoin();
  const OwnCalls own;
  Failure failure;
  sockets::Process* process =
      isInherited(slot) && !adoptIfReleased(fd, slot) ? nullptr : sockets::Process::open(failure);
  if (process == nullptr) {
    postponeJoin(slot);
  } else if (const sockets::Lock lock(process->engine()); TrackedSocket::take(slot)) {
    TrackedSocket& socket = TrackedSocket::create(*process, fd, slot);
    failure = whyItMustStay(fd, slot);
    if (!failure) failure = socket.attach();
    const bool isBulk =
        slot.expectsBulk || slot.sent + slot.received + occasion.coming > slot.calls * kSmallPayload;
    if (!failure) {
      failure =
          socket.stream().joinLate({slot.tracking.label.accepted, slot.tracking.allowed,
                                    std::exchange(slot.tracking.wasAnnounced, false), isBulk,
                                    slot.sent - slot.diverted.sent, slot.received - slot.diverted.received});
    }
    failure ? socket.onRefused(failure) : socket.onBegun();
  }
  errno = error;
}

}  // namespace sdp::hooks
