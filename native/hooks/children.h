// A forked child has its parent's descriptors, but neither its shared memory nor its background thread. It
// starts afresh, as the next generation, and a slot of an earlier one is inherited.
//
// A child that only closes a socket, or never touches it, costs the stream nothing. At its first use it asks
// its parent to return the stream to the kernel, and waits. A socket that was still a candidate needs no
// asking: the two agree through marks on its inode, and it becomes the child's own once the parent closes it.
//
// Each fork makes a channel between the two, whose closing also tells that the child has gone or exec'd.
#pragma once

#include "hooks/descriptor_table.h"
#include "socket/process.h"

namespace sdp::hooks {

inline constinit uint32_t ownGeneration = 0;
inline bool isInherited(const Slot& slot) { return slot.generation != ownGeneration; }
void beginOwnership(Slot& slot);

// Call it before the first slot is used. The other three are for a fork that libc doesn't know of.
void watchForks();
void beforeFork();
void afterForkInParent();
void afterForkInChild();

// In the parent. The first needs the lock, and makes the background thread answer the children.
void serveChildren(sockets::Process& process);
bool hasForkedSince(const Slot& slot);
bool isHeldByChild(const Slot& slot);
// Before a candidate joins. False if a child has used it.
bool reserveAgainstChildren(int fd, const Slot& slot);
void tellChildrenItIsPlain(int fd, const Slot& slot);
void giveSubstituteToChildren(int fd, const Slot& slot, const Descriptor& substitute);
// A candidate is being closed.
void releaseToChild(int fd, const Slot& slot);
// `substitute` is what the child must use in place of its descriptor, or -1.
void answerChild(const Descriptor& reply, int substitute);

// In the child. Afterwards the slot is plain, its own, or a candidate that others share. False if the
// descriptor is only a placeholder.
bool takeFromParent(int fd, Slot& slot);
bool adoptIfReleased(int fd, Slot& slot);

}  // namespace sdp::hooks
