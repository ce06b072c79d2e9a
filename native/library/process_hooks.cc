// Starting other programs, forks that libc doesn't tell of, and exits. children.h has the ordinary fork.
#include <alloca.h>
#include <fcntl.h>
#include <sched.h>

#include "hooks/access.h"
#include "hooks/exit.h"
#include "hooks/libc.h"
#include "library/host.h"
#include "socket/limits.h"

namespace sdp::library {
namespace {

using hooks::Slot;

bool outlivesExec(int fd) { return (hooks::next.fcntl(fd, F_GETFD) & FD_CLOEXEC) == 0; }

// The next program may lack the hooks, and in any case knows nothing of the streams.
void leaveForExec() {
  hooks::table.forEach([](int fd, const Slot& slot) {
    // Few programs use an epoll set across an exec, and many don't bother to close theirs.
    if (slot.kind != Slot::Kind::kEpoll && outlivesExec(fd)) hooks::leaveAnyway(fd);
  });
}

// Calls `exec` with the arguments of execl(3), and the list after them.
template <typename Exec>
int withArguments(const char* first, va_list list, Exec exec) {
  va_list counting;
  va_copy(counting, list);
  size_t count = 1;
  for (const char* each = first; each != nullptr; count++) each = va_arg(counting, const char*);
  va_end(counting);
  auto** arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t i = 1; i < count; i++) arguments[i] = va_arg(list, char*);
  return exec(arguments, list);
}

}  // namespace

void leaveConnections() {
  hooks::table.forEach([](int fd, const Slot& slot) {
    if (slot.kind != Slot::Kind::kEpoll) hooks::leaveAnyway(fd);
  });
}

// The exec may fail, and the program go on. So unlike an exit, this ends no stream.
void beforeExec() {
  if (OwnCalls::areUnderWay()) return;
  leaveForExec();
  hooks::table.forEach([](int fd, Slot& slot) {
    if (!slot.isConnection() || hooks::isInherited(slot)) return;
    const bool isOnRdma = [&] {
      const hooks::Access socket(&slot);
      return socket && socket->stream().isOnRdma();
    }();
    if (isOnRdma || hooks::isHeldByChild(slot)) hooks::leaveAnyway(fd);
  });
  if (sockets::Process* process = sockets::Process::get())
    process->engine().prepareForExit(sockets::limits().exitLinger);
}

}  // namespace sdp::library

namespace sdp::hooks {

using library::beforeExec;
using library::leaveForExec;
using library::withArguments;

// The child of vfork(2) would change its parent's table. That of fork(2) does all that the other may.
extern "C" [[gnu::used]] void* sdp_choose_vfork() {
  static constinit NextCall<pid_t()> real{"vfork"};
  bool hasSockets = sockets::Process::get() != nullptr;
  table.forEach([&](int, const Slot& slot) { hasSockets = hasSockets || slot.kind != Slot::Kind::kEpoll; });
  return reinterpret_cast<void*>(hasSockets ? fork : real.find());
}

pid_t sdp__Fork() {
  beforeFork();
  const pid_t child = next._Fork();
  child == 0 ? afterForkInChild() : afterForkInParent();
  return child;
}

int sdp_clone(int (*function)(void*), void* stack, int flags, void* argument, ...) {
  va_list list;
  va_start(list, argument);
  void* parentThread = va_arg(list, void*);
  void* storage = va_arg(list, void*);
  void* childThread = va_arg(list, void*);
  va_end(list);
  if ((flags & CLONE_THREAD) == 0) host.standDown();
  return next.clone(function, stack, flags, argument, parentThread, storage, childThread);
}

// Its parent exits inside libc.
int sdp_daemon(int keepsDirectory, int keepsStreams) {
  library::leaveConnections();
  prepareForExit();
  return next.daemon(keepsDirectory, keepsStreams);
}

int sdp_execv(const char* path, char* const* arguments) { return beforeExec(), next.execv(path, arguments); }
int sdp_execvp(const char* file, char* const* arguments) {
  return beforeExec(), next.execvp(file, arguments);
}

int sdp_execvpe(const char* file, char* const* arguments, char* const* environment) {
  return beforeExec(), next.execvpe(file, arguments, environment);
}

int sdp_fexecve(int fd, char* const* arguments, char* const* environment) {
  return beforeExec(), next.fexecve(fd, arguments, environment);
}

int sdp_execveat(int folder, const char* path, char* const* arguments, char* const* environment, int flags) {
  return beforeExec(), next.execveat(folder, path, arguments, environment, flags);
}

int sdp_execl(const char* path, const char* first, ...) {
  va_list list;
  va_start(list, first);
  const int result =
      withArguments(first, list, [&](char** arguments, va_list) { return sdp_execv(path, arguments); });
  va_end(list);
  return result;
}

int sdp_execlp(const char* file, const char* first, ...) {
  va_list list;
  va_start(list, first);
  const int result =
      withArguments(first, list, [&](char** arguments, va_list) { return sdp_execvp(file, arguments); });
  va_end(list);
  return result;
}

int sdp_execle(const char* path, const char* first, ...) {
  va_list list;
  va_start(list, first);
  const int result = withArguments(first, list, [&](char** arguments, va_list rest) {
    return sdp_execve(path, arguments, va_arg(rest, char**));
  });
  va_end(list);
  return result;
}

int sdp_posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                    const posix_spawnattr_t* attributes, char* const* arguments, char* const* environment) {
  return leaveForExec(), next.posix_spawn(child, path, actions, attributes, arguments, environment);
}

int sdp_posix_spawnp(pid_t* child, const char* file, const posix_spawn_file_actions_t* actions,
                     const posix_spawnattr_t* attributes, char* const* arguments, char* const* environment) {
  return leaveForExec(), next.posix_spawnp(child, file, actions, attributes, arguments, environment);
}

int sdp_system(const char* command) { return leaveForExec(), next.system(command); }
FILE* sdp_popen(const char* command, const char* mode) { return leaveForExec(), next.popen(command, mode); }

void sdp__exit(int status) {
  prepareForExit();
  next._exit(status);
}

void sdp__Exit(int status) { sdp__exit(status); }

}  // namespace sdp::hooks
