// How `sdp-net compare` learns of a program's connections, which must outlast the program. Each line of the
// log has one connection as it is now. lib/observe/traffic-log.ts writes the same for Node.
#pragma once

#include "hooks/descriptor_table.h"
#include "socket/process.h"

namespace sdp::library {

// These do nothing unless that command has named a log.
void logConnection(int fd, const hooks::Slot& slot);
void logTrafficAtExit();
// For a process that may be killed. It needs the lock.
void logTrafficFromNowOn(sockets::Process& process);

}  // namespace sdp::library
