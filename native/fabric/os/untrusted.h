// Whoever can send to a Unix socket can put descriptors in its queue, and closing one can take for as long as
// its maker likes: a socket may linger, and a file may be on a FUSE mount. The kernel closes those that a
// read has no room for, and those that are still queued when the socket is closed. None of that may hold up
// the program.
#pragma once

#include "fabric/os/descriptor.h"

namespace sdp {

// True for the kinds that peers have reason to send: O_PATH descriptors, shared memory and Unix sockets. It
// never asks a file system.
bool closesAtOnce(int fd);
// Also true of a listener with connections in its backlog.
bool hasUnreadMessages(int socket);
// For a stream socket. A read would otherwise throw away an urgent byte's descriptors, which no peek shows.
void keepUrgentBytesInline(int socket);

// Closes it on a thread of its own.
void closeAside(Descriptor descriptor);
// Whether so many of those threads are stuck that the process must take no more visitors.
bool isClosingTooMany();
void forgetClosingInChild();

}  // namespace sdp
