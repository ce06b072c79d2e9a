// The parent's side. inheritance.cc has the child's.
#include "hooks/children.h"

#include <list>

#include "fabric/os/unix_socket.h"
#include "hooks/access.h"
#include "hooks/candidates.h"
#include "hooks/epoll_set.h"
#include "hooks/host.h"
#include "hooks/inheritance.h"
#include "hooks/sleeper.h"
#include "socket/hand_over_mark.h"

namespace sdp::hooks {
namespace {

using sockets::HandOverMark;

struct Child {
  uint32_t number;  // of its fork
  Descriptor channel;
  bool isServed = false;
};

// The mutex comes after the process's lock.
struct Family {
  std::mutex mutex;
  std::list<Child> children;
  std::atomic<uint32_t> forks{0};
  Descriptor childsEnd;  // during a fork
};
constinit Family* family = nullptr;

bool hasGone(const Child& child) {
  pollfd watched{child.channel.get(), 0, 0};
  return poll(&watched, 1, 0) != 0;
}

class ChildServer final : public Task, private Poller::Watcher {
 public:
  ChildServer(Stack& stack, Poller& poller) : Task(stack), poller_(poller) {}

  void watchNewChildren() {
    const std::lock_guard lock(family->mutex);
    for (Child& child : family->children)
      child.isServed = child.isServed || poller_.watch(child.channel.get(), *this);
  }

 private:
  void onReadable() override { wake(); }

  void run(Time) override {
    std::vector<std::pair<ChildRequest, Descriptor>> requests;
    {
      const std::lock_guard lock(family->mutex);
      family->children.remove_if([&](const Child& child) {
        ChildRequest request;
        Received received = receiveMessage(child.channel, std::as_writable_bytes(std::span(&request, 1)));
        if (received.size == sizeof request && !received.descriptors.empty())
          requests.emplace_back(request, std::move(received.descriptors[0]));
        const bool hasEnded = received.size <= 0 && !received.wouldBlock();
        if (hasEnded) poller_.forget(child.channel.get());
        return hasEnded;
      });
    }
    for (auto& [request, reply] : requests) answer(request, std::move(reply));
  }

  static void answer(const ChildRequest& request, Descriptor reply) {
    const int fd = static_cast<int>(request.fd);
    const Slot* slot = table.find(fd, Slot::Kind::kTracked);
    if (slot == nullptr || isInherited(*slot) || inodeOf(fd) != request.inode) return answerChild(reply, -1);
    if (slot->socket->stream().direct() != nullptr) return sendNotice(reply, {ParentNotice::kPlaceholder});
    slot->socket->answerWhenLeft(std::move(reply));
    slot->socket->leave(sockets::Stream::Sharing::kOther);
  }

  Poller& poller_;
};
constinit std::atomic<ChildServer*> childServer = nullptr;

// It spans the three handlers of one fork.
constinit thread_local std::optional<OwnCalls>* forking = nullptr;

uint32_t forksSince(const Slot& slot) { return family->forks - slot.forksBefore; }

}  // namespace

void beginOwnership(Slot& slot) {
  watchForks();
  if (isInherited(slot)) {
    slot.set = nullptr;
    slot.callers = 0;
  }
  slot.generation = ownGeneration;
  slot.forksBefore = family->forks;
  slot.hasToldParent = false;
}

void watchForks() {
  [[maybe_unused]] static const int registered = [] {
    family = new Family;
    return pthread_atfork(beforeFork, afterForkInParent, afterForkInChild);
  }();
}

void beforeFork() {
  if (family == nullptr) return;
  if (!OwnCalls::areUnderWay()) EpollSet::beforeFork();
  forking = new std::optional<OwnCalls>(std::in_place);
  family->mutex.lock();
  const uint32_t number = ++family->forks;
  const bool isNeeded = hasConnections();
  family->children.remove_if(
      [&](const Child& child) { return !child.isServed && (!isNeeded || hasGone(child)); });
  if (Descriptor own; isNeeded && openUnixPair(own, family->childsEnd, SOCK_SEQPACKET))
    family->children.push_back({number, std::move(own)});
}

void afterForkInParent() {
  if (forking == nullptr) return;
  const int error = errno;
  family->childsEnd = {};
  family->mutex.unlock();
  if (ChildServer* server = childServer) server->watchNewChildren();
  delete std::exchange(forking, nullptr);
  errno = error;
}

// The child frees nothing of its parent's, which other threads may have left half changed.
void afterForkInChild() {
  if (forking == nullptr) return;
  if (host.afterFork != nullptr) host.afterFork();
  beginGeneration(std::move(family->childsEnd));
  family = new Family;
  childServer = nullptr;
  sockets::Process::abandon();
  Sleeper::forgetAll();
  Descriptor::closeAllInChild();
  // Its parent's signals are not pending here, but are still blocked.
  delete std::exchange(forking, nullptr);
}

void serveChildren(sockets::Process& process) {
  if (childServer != nullptr) return;
  childServer = &process.engine().stack().create<ChildServer>(process.engine().control());
  childServer.load()->watchNewChildren();
}

bool hasForkedSince(const Slot& slot) { return forksSince(slot) > 0; }

bool isHeldByChild(const Slot& slot) {
  if (forksSince(slot) == 0) return false;
  const OwnCalls own;
  const std::lock_guard lock(family->mutex);
  return std::ranges::any_of(family->children, [&](const Child& child) {
    return child.number > slot.forksBefore && !hasGone(child);
  });
}

// This marks and then looks, and so does a child. So at least one of them sees the other.
bool reserveAgainstChildren(int fd, const Slot& slot) {
  return forksSince(slot) == 0 ||
         (sockets::setMark(fd, HandOverMark::kDiverted) && !sockets::isUsedByChild(fd));
}

void tellChildrenItIsPlain(int fd, const Slot& slot) {
  if (forksSince(slot) > 0 && sockets::markOf(fd) != HandOverMark::kLeftSdp)
    sockets::setMark(fd, HandOverMark::kPlainAgain);
}

// It waits in the channel, even if this process has gone by the time that a child wants it.
void giveSubstituteToChildren(int fd, const Slot& slot, const Descriptor& substitute) {
  const std::lock_guard lock(family->mutex);
  for (const Child& child : family->children) {
    if (child.number > slot.forksBefore)
      sendNotice(child.channel, {ParentNotice::kSubstitute, inodeOf(fd)}, substitute.get());
  }
}

void releaseToChild(int fd, const Slot& slot) {
  if (forksSince(slot) != 1 || slot.tracking.loop) return;
  const OwnCalls own;
  const int error = errno;
  sockets::setMark(fd, HandOverMark::kReleased);
  errno = error;
}

void answerChild(const Descriptor& reply, int substitute) {
  sendNotice(reply, {substitute < 0 ? ParentNotice::kPlain : ParentNotice::kSubstitute}, substitute);
}

}  // namespace sdp::hooks
