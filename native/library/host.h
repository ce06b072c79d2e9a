// The library's parts of hooks::Host that have no header of their own.
#pragma once

#include "hooks/host.h"

namespace sdp::library {

int connectSocket(int fd, const sockaddr* address, socklen_t size);
long systemCall(const hooks::SystemCall& call);
void beforeExec();
// Each of the process's connections goes back to TCP.
void leaveConnections();

}  // namespace sdp::library
