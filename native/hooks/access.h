// How a hook gets at a descriptor's slot.
#pragma once

#include "hooks/children.h"
#include "hooks/tracked_socket.h"

namespace sdp::hooks {

// Null for a plain descriptor, and for one of sdp-net's own calls.
inline Slot* slotOf(int fd) {
  Slot* slot = table.find(fd);
  return slot == nullptr || slot->kind == Slot::Kind::kPlain || OwnCalls::areUnderWay() ? nullptr : slot;
}

// The same, for a call that uses the descriptor: a forked child first makes it its own.
inline Slot* useSlot(int fd) {
  Slot* slot = slotOf(fd);
  if (slot == nullptr || !isInherited(*slot)) return slot;
  return takeFromParent(fd, *slot) ? slotOf(fd) : nullptr;
}

// Finds a tracked socket, and holds the process's lock if there is one.
class Access {
 public:
  explicit Access(int fd) : Access(useSlot(fd)) {}
  explicit Access(Slot* slot) {
    if (slot == nullptr || slot->kind != Slot::Kind::kTracked) return;
    lock_.emplace(sockets::Process::get()->engine());
    socket_ = slot->socket;
  }

  explicit operator bool() const { return socket_ != nullptr; }
  TrackedSocket* operator->() const { return socket_; }
  TrackedSocket& operator*() const { return *socket_; }
  sockets::Lock& lock() { return *lock_; }

 private:
  std::optional<sockets::Lock> lock_;
  TrackedSocket* socket_ = nullptr;
};

// Returns once the descriptor may go where the hooks can't follow. False, with errno set, for a stream that
// was dialled directly, and so has no connection to return to.
[[nodiscard]] bool leave(int fd, sockets::Stream::Sharing sharing = sockets::Stream::Sharing::kOther);
// The same for a call that goes on in any case.
inline void leaveAnyway(int fd) { std::ignore = leave(fd); }
void leaveAll();
// These come before and after a message that may carry descriptors.
bool leavePassed(const msghdr& message);
void onPassed(const msghdr& message);

// The descriptor is about to be closed, or has been, past the hooks.
void forget(int fd);
// Begins the slot of a descriptor that has just been made. Null if there is no room.
Slot* renew(int fd);

}  // namespace sdp::hooks
