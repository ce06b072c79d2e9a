// A forked child has its parent's descriptors, but neither its shared memory nor its background thread. So at
// its first use of a tracked socket, such as making it a standard stream, it asks the parent to return that
// stream to the kernel, and waits. A child that only closes the socket, or execs, costs the stream nothing.
#pragma once

#include "socket/process.h"

namespace sdp::hooks {

// In the parent, with the lock, before the first socket is tracked.
Failure serveChildren(sockets::Process& process);
// `substitute` is what the child must use in place of its descriptor, or -1.
void answerChild(const Descriptor& reply, int substitute);

bool isForkedChild();
// In the child. Afterwards the descriptor is a plain one. False if it is only a placeholder.
bool takeFromParent(int fd);

}  // namespace sdp::hooks
