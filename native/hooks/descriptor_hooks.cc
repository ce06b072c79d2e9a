// Closing and duplicating descriptors, and changing their flags. The table has one descriptor for each
// stream, which never blocks and closes at an exec. A call that would change any of that makes the stream
// leave first.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <cstdarg>

#include "hooks/children.h"
#include "hooks/libc.h"
#include "hooks/tracked_socket.h"

namespace sdp::hooks {
namespace {

// io_uring_enter(2) has this number on every architecture, and older headers lack it.
constexpr long kIoUringEnter = 426;

void beforeClose(int fd) {
  if (table.find(fd) == nullptr) return;
  if (isForkedChild()) return table.set(fd, nullptr);
  if (const Access socket{fd}) socket->close();
}

bool beforeDuplicating(int fd, int onto) {
  if (!Access(fd).leave()) return false;
  if (fd != onto && table.find(onto) != nullptr && ::fcntl(fd, F_GETFD) >= 0) beforeClose(onto);
  return true;
}

int closeHook(int fd) {
  beforeClose(fd);
  return next.close(fd);
}

// libuv closes this way. Like libc's own, it passes on six arguments, however many there are.
__attribute__((no_sanitize("address"))) long syscallHook(long number, ...) {
  std::array<long, 6> arguments{};
  va_list list;
  va_start(list, number);
  for (long& argument : arguments) argument = va_arg(list, long);
  va_end(list);
  if (number == SYS_close) beforeClose(static_cast<int>(arguments[0]));
  if (number == kIoUringEnter && EventLoop::ofThread() != nullptr)
    EventLoop::ofThread()->onInterestsChanged();
  return next.syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                      arguments[5]);
}

int dupHook(int fd) { return beforeDuplicating(fd, -1) ? next.dup(fd) : -1; }

int dup2Hook(int fd, int onto) { return beforeDuplicating(fd, onto) ? next.dup2(fd, onto) : -1; }

int dup3Hook(int fd, int onto, int flags) {
  return beforeDuplicating(fd, onto) ? next.dup3(fd, onto, flags) : -1;
}

// posix_spawn(3) makes the duplicate inside libc, where no hook sees it.
int spawnDup2Hook(posix_spawn_file_actions_t* actions, int fd, int onto) {
  return beforeDuplicating(fd, -1) ? next.spawnDup2(actions, fd, onto) : errno;
}

template <auto kNext>
int fcntlHook(int fd, int command, ...) {
  va_list list;
  va_start(list, command);
  const long argument = va_arg(list, long);
  va_end(list);
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC ||
      (command == F_SETFD && (argument & FD_CLOEXEC) == 0) ||
      (command == F_SETFL && (argument & O_NONBLOCK) == 0)) {
    if (!Access(fd).leave()) return -1;
  }
  return (next.*kNext)(fd, command, argument);
}

// libuv sets FIONBIO on each descriptor that it is given. On one of ours, that means a second handle, whose
// loop would not hear of the bytes on SDP.
int ioctlHook(int fd, unsigned long request, ...) {
  va_list list;
  va_start(list, request);
  void* argument = va_arg(list, void*);
  va_end(list);
  const auto command = static_cast<uint32_t>(request);
  if ((command == FIONBIO || command == FIONCLEX) && !Access(fd).leave()) return -1;
  if (command == FIONREAD && argument != nullptr) {
    if (const Access socket{fd}) {
      *static_cast<int*>(argument) = static_cast<int>(socket->stream().unread());
      return 0;
    }
  }
  return next.ioctl(fd, request, argument);
}

}  // namespace

std::vector<Hook> descriptorHooks() {
  return {{"close", closeHook, next.close},
          {"syscall", syscallHook, next.syscall, true},
          {"dup", dupHook, next.dup},
          {"dup2", dup2Hook, next.dup2},
          {"dup3", dup3Hook, next.dup3},
          {"posix_spawn_file_actions_adddup2", spawnDup2Hook, next.spawnDup2},
          {"fcntl", fcntlHook<&Next::fcntl>, next.fcntl},
          {"fcntl64", fcntlHook<&Next::fcntl64>, next.fcntl64},
          {"ioctl", ioctlHook, next.ioctl}};
}

}  // namespace sdp::hooks
