// The kernel goes on sending for a process that has gone, and an adapter doesn't.
#include <cstdlib>

#include "hooks/children.h"
#include "hooks/libc.h"
#include "socket/limits.h"

namespace sdp::hooks {
namespace {

void prepareForExit() {
  // A forked child has its parent's descriptors, and none of its streams.
  if (sockets::Process* process = isForkedChild() ? nullptr : sockets::Process::get())
    process->engine().prepareForExit(sockets::limits().exitLinger);
}

int execveHook(const char* path, char* const* arguments, char* const* environment) {
  prepareForExit();
  return next.execve(path, arguments, environment);
}

}  // namespace

void watchForExit() { [[maybe_unused]] static const int registered = std::atexit(prepareForExit); }

std::vector<Hook> exitHooks() { return {{"execve", execveHook, next.execve}}; }

}  // namespace sdp::hooks
