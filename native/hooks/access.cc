#include "hooks/access.h"

#include <cstring>

#include "hooks/candidates.h"
#include "hooks/epoll_set.h"
#include "hooks/host.h"

namespace sdp::hooks {
namespace {

using Kind = Slot::Kind;

// False if another thread has just made it a tracked one.
bool makePlain(Slot& slot, Kind seen) {
  return seen != Kind::kTracked && slot.kind.compare_exchange_strong(seen, Kind::kPlain);
}

template <typename Visit>
void forEachPassed(const msghdr& message, Visit visit) {
  auto& header = const_cast<msghdr&>(message);
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    const size_t length = std::min<size_t>(part->cmsg_len, message.msg_controllen);
    for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= length; i++) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + i * sizeof fd, sizeof fd);
      visit(fd);
    }
  }
}

}  // namespace

bool leave(int fd, sockets::Stream::Sharing sharing) {
  Slot* slot = slotOf(fd);
  if (slot != nullptr && isInherited(*slot) && !takeFromParent(fd, *slot)) return errno = EOPNOTSUPP, false;
  while ((slot = slotOf(fd)) != nullptr) {
    const Kind kind = slot->kind;
    if (kind == Kind::kListener || kind == Kind::kExcluded) return true;
    if (kind == Kind::kEpoll) {
      // From now on no socket of this set joins.
      slot->kind = Kind::kPlain;
      for (const int member : EpollSet::membersOf(*slot)) leaveAnyway(member);
      EpollSet::close(*slot);
    } else if (Access socket{slot}) {
      if (socket->stream().direct() != nullptr) return errno = EOPNOTSUPP, false;
      socket->leave(sharing);
      socket.lock().waitUntil([&] { return slot->socket == nullptr || !slot->socket->stream().isLeaving(); });
      return true;
    } else if (makePlain(*slot, kind) && kind == Kind::kCandidate) {
      onCandidateEnded(fd, *slot, Cause::kPassedOn);
    }
  }
  return true;
}

bool leavePassed(const msghdr& message) {
  bool mayPass = true;
  forEachPassed(message, [&](int fd) { mayPass = mayPass && leave(fd, sockets::Stream::Sharing::kPassed); });
  return mayPass;
}

void onPassed(const msghdr& message) {
  forEachPassed(message, [](int fd) {
    if (const Access socket{fd}) socket->stream().onPassed();
  });
}

void leaveAll() {
  table.forEach([](int fd, Slot&) { leaveAnyway(fd); });
}

void forget(int fd) {
  sockets::Process::onProgramDescriptor(fd);
  while (Slot* slot = slotOf(fd)) {
    const Kind kind = slot->kind;
    if (kind == Kind::kListener) host.onListenerClosing(fd);
    if (isInherited(*slot)) {
      slot->kind = Kind::kPlain;
    } else if (kind == Kind::kTracked) {
      // A child may go on with it.
      if (isHeldByChild(*slot)) leaveAnyway(fd);
      if (const Access socket{slot}) socket->close();
    } else if (makePlain(*slot, kind)) {
      if (kind == Kind::kEpoll) EpollSet::close(*slot);
      if (kind == Kind::kCandidate) {
        releaseToChild(fd, *slot);
        onCandidateEnded(fd, *slot, slot->reason);
      }
      // Again, so that the thread which next gets this number sees that this one has finished with the slot.
      slot->kind = Kind::kPlain;
    }
  }
}

Slot* renew(int fd) {
  if (fd < 0 || OwnCalls::areUnderWay()) return nullptr;
  forget(fd);
  Slot* slot = table.reserve(fd);
  if (slot == nullptr) return nullptr;
  beginOwnership(*slot);
  slot->sent = slot->received = slot->calls = 0;
  slot->diverted = {};
  slot->reason = Cause::kNone;
  slot->transport = join::Transport::kKernel;
  slot->isPolled = slot->hasJoined = slot->tracking.wasAnnounced = false;
  for (Slot::Registration& registration : slot->registrations) registration.epoll = -1;
  return slot;
}

}  // namespace sdp::hooks
