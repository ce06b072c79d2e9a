#include "hooks/exit.h"

#include <cstdlib>

#include "hooks/access.h"
#include "hooks/host.h"
#include "hooks/libc.h"
#include "socket/limits.h"

namespace sdp::hooks {

void prepareForExit() {
  if (OwnCalls::areUnderWay()) return;
  table.forEach([](int fd, const Slot& slot) {
    if (isInherited(slot)) return;
    if (slot.kind == Slot::Kind::kCandidate) releaseToChild(fd, slot);
    if (slot.kind == Slot::Kind::kTracked && isHeldByChild(slot)) leaveAnyway(fd);
  });
  if (sockets::Process* process = sockets::Process::get())
    process->engine().prepareForExit(sockets::limits().exitLinger);
}

void watchForExit() { [[maybe_unused]] static const int registered = std::atexit(prepareForExit); }

// Node aborts if its exec fails, so to it that is an exit.
int sdp_execve(const char* path, char* const* arguments, char* const* environment) {
  host.beforeExec != nullptr ? host.beforeExec() : prepareForExit();
  return next.execve(path, arguments, environment);
}

}  // namespace sdp::hooks
