// The child's side of children.h.
#include "hooks/inheritance.h"

#include <fcntl.h>

#include "hooks/access.h"
#include "hooks/candidates.h"
#include "socket/hand_over_mark.h"

namespace sdp::hooks {
namespace {

using sockets::HandOverMark;

// A child of Node's moves descriptors to low numbers before it execs, and must not overwrite its channel.
constexpr int kChannelFloor = 128;
// Far longer than any leave on one host. Only a parent that is stopped takes so long.
constexpr int kLongestAnswerMilliseconds = 60'000;
// How long a socket whose client is waiting for the join waits for the parent to close it.
constexpr int kLongestReleaseMilliseconds = 100;

struct Ancestor {
  uint32_t generation;
  Descriptor channel;
  Ancestor* older;
  std::map<uint64_t, Descriptor> substitutes{};  // by inode
};
constinit Ancestor* ancestors = nullptr;
constinit std::mutex* ancestorsMutex = nullptr;

Ancestor* ownerOf(const Slot& slot) {
  Ancestor* ancestor = ancestors;
  while (ancestor != nullptr && ancestor->generation != slot.generation) ancestor = ancestor->older;
  return ancestor;
}

bool takeSubstitute(Ancestor& owner, int fd) {
  for (ParentNotice notice;;) {
    Received received = receiveMessage(owner.channel, std::as_writable_bytes(std::span(&notice, 1)));
    if (received.size != sizeof notice) break;
    if (received.descriptors.empty()) continue;
    received.descriptors[0].keepInChildren();
    owner.substitutes[notice.inode] = std::move(received.descriptors[0]);
  }
  const auto found = owner.substitutes.extract(inodeOf(fd));
  return found && replaceDescriptor(fd, found.mapped());
}

ParentNotice::Kind ask(Ancestor& owner, int fd) {
  Descriptor reply;
  Descriptor parentsEnd;
  if (!openUnixPair(reply, parentsEnd, SOCK_SEQPACKET)) return ParentNotice::kNone;
  const ChildRequest request{inodeOf(fd), fd};
  const int passed = parentsEnd.get();
  if (sendMessage(owner.channel, std::as_bytes(std::span(&request, 1)), {&passed, 1}))
    return ParentNotice::kNone;
  parentsEnd = {};
  pollfd ready{reply.get(), POLLIN, 0};
  while (poll(&ready, 1, kLongestAnswerMilliseconds) < 0 && errno == EINTR) continue;
  ParentNotice notice;
  receiveMessage(reply, std::as_writable_bytes(std::span(&notice, 1)));
  return notice.kind;
}

bool isPlainByMark(int fd) {
  const HandOverMark mark = sockets::markOf(fd);
  return mark != HandOverMark::kNone && mark != HandOverMark::kDiverted;
}

// False for a placeholder.
bool returnToKernel(int fd, Ancestor* owner) {
  if (owner != nullptr && takeSubstitute(*owner, fd)) return true;
  const ParentNotice::Kind answer = owner != nullptr ? ask(*owner, fd) : ParentNotice::kNone;
  if (answer == ParentNotice::kPlaceholder) return false;
  if (owner != nullptr && takeSubstitute(*owner, fd)) return true;
  // Bytes may be missing from the socket, so it must not pass for a whole stream.
  if (answer != ParentNotice::kPlain && !isPlainByMark(fd)) sockets::OsSocket(fd).reset();
  return true;
}

// The parent may have tags of its own in the set, for any of the sockets that the two share.
void takeEpollSet(Slot& slot) {
  beginOwnership(slot);
  table.forEach([](int fd, const Slot& other) {
    if (other.isConnection() && isInherited(other)) leaveAnyway(fd);
  });
}

}  // namespace

void beginGeneration(Descriptor channel) {
  if (channel && channel.get() < kChannelFloor) {
    if (Descriptor higher(fcntl(channel.get(), F_DUPFD_CLOEXEC, kChannelFloor)); higher)
      channel = std::move(higher);
  }
  if (channel) {
    channel.keepInChildren();
    ancestors = new Ancestor{ownGeneration, std::move(channel), ancestors};
  }
  ancestorsMutex = new std::mutex;
  ownGeneration++;
}

bool adoptIfReleased(int fd, Slot& slot) {
  if (slot.generation + 1 != ownGeneration || sockets::markOf(fd) != HandOverMark::kReleased) return false;
  sockets::setMark(fd, HandOverMark::kNone);
  sockets::markUsedByChild(fd, false);
  beginOwnership(slot);
  slot.forksBefore = 0;
  return true;
}

bool takeFromParent(int fd, Slot& slot) {
  using Kind = Slot::Kind;
  if (slot.kind == Kind::kEpoll) takeEpollSet(slot);
  // Its parent may connect it too.
  if (slot.kind == Kind::kUnconnected) slot.kind = Kind::kPlain;
  if (!slot.isConnection() || slot.hasToldParent) return true;
  const int error = errno;
  const OwnCalls own;
  const std::lock_guard lock(*ancestorsMutex);
  if (!slot.isConnection() || !isInherited(slot) || slot.hasToldParent) return true;
  slot.callers = 0;
  slot.socket = nullptr;
  bool isUsable = true;
  const bool wasCandidate = slot.kind == Kind::kCandidate;
  for (int waited = 0; wasCandidate && slot.nextTry == 0 && waited < kLongestReleaseMilliseconds; waited++) {
    if (sockets::markOf(fd) != HandOverMark::kNone) break;
    poll(nullptr, 0, 1);
  }
  if (!wasCandidate || !adoptIfReleased(fd, slot)) {
    const bool hasTold = sockets::markUsedByChild(fd, true);
    Ancestor* owner = ownerOf(slot);
    const bool mayBeDiverted = !wasCandidate || sockets::markOf(fd) == HandOverMark::kDiverted;
    const bool isSubstituted = !mayBeDiverted && owner != nullptr && takeSubstitute(*owner, fd);
    if (mayBeDiverted) isUsable = returnToKernel(fd, owner);
    // One that has changed its user can't leave a mark, so it looks for the parent's at each use.
    slot.hasToldParent = hasTold;
    if (mayBeDiverted || isSubstituted) slot.kind = Kind::kPlain;
  }
  errno = error;
  return isUsable;
}

}  // namespace sdp::hooks
