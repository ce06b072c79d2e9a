// Closing and duplicating descriptors, and changing their flags. The table has one descriptor for each
// stream, and one of Node's never blocks and closes at an exec. A call that would change any of that makes
// the stream leave first.
#include <fcntl.h>
#include <sys/ioctl.h>

#include "hooks/access.h"
#include "hooks/host.h"
#include "hooks/libc.h"

namespace sdp::hooks {
namespace {

// To the program, a descriptor of ours is one that is not open.
bool isHidden(int fd) { return Descriptor::isListed(fd) && !OwnCalls::areUnderWay(); }

template <typename Duplicate>
int duplicateOnto(int fd, int onto, Duplicate duplicate) {
  if (fd == onto) return duplicate();
  // dup2(2) may say this of a number that another thread is taking.
  if (isHidden(onto)) return static_cast<int>(toLibc(-EBUSY));
  if (!leave(fd)) return -1;
  if (slotOf(onto) != nullptr && next.fcntl(fd, F_GETFD) >= 0) forget(onto);
  return duplicate();
}

// False, with errno set, if the call must fail.
bool beforeChangingFlags(int fd, bool suitsNode) {
  const Slot* slot = useSlot(fd);
  return slot == nullptr || suitsNode || !slot->tracking.loop || leave(fd);
}

int afterChangingFlags(int fd, int result) {
  if (const Access socket{result == 0 ? fd : -1}) socket->onFlagsChanged();
  return result;
}

template <typename Libc>
int control(int fd, int command, long argument, Libc& libc) {
  const bool duplicates = command == F_DUPFD || command == F_DUPFD_CLOEXEC;
  // Only the kernel sends SIGIO and SIGURG.
  const bool asksForSignals =
      (command == F_SETFL && (argument & O_ASYNC) != 0) || command == F_SETOWN || command == F_SETOWN_EX;
  if ((duplicates || asksForSignals) && !leave(fd)) return -1;
  if (command == F_SETFD && isHidden(fd)) return static_cast<int>(toLibc(-EBADF));
  if (command == F_SETFD && (argument & FD_CLOEXEC) == 0 && !beforeChangingFlags(fd, false)) return -1;
  if (command != F_SETFL) return libc(fd, command, argument);
  return beforeChangingFlags(fd, (argument & O_NONBLOCK) != 0)
             ? afterChangingFlags(fd, libc(fd, command, argument))
             : -1;
}

}  // namespace

int sdp_close(int fd) {
  if (isHidden(fd)) return static_cast<int>(toLibc(-EBADF));
  forget(fd);
  return next.close(fd);
}

int sdp_dup(int fd) { return leave(fd) ? next.dup(fd) : -1; }

int sdp_dup2(int fd, int onto) {
  return duplicateOnto(fd, onto, [&] { return next.dup2(fd, onto); });
}

int sdp_dup3(int fd, int onto, int flags) {
  return duplicateOnto(fd, onto, [&] { return next.dup3(fd, onto, flags); });
}

// posix_spawn(3) makes the duplicate inside libc, where no hook sees it.
int sdp_posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t* actions, int fd, int onto) {
  return leave(fd) ? next.posix_spawn_file_actions_adddup2(actions, fd, onto) : errno;
}

int sdp_fcntl(int fd, int command, ...) {
  va_list list;
  va_start(list, command);
  const long argument = va_arg(list, long);
  va_end(list);
  return control(fd, command, argument, next.fcntl);
}

int sdp_fcntl64(int fd, int command, ...) {
  va_list list;
  va_start(list, command);
  const long argument = va_arg(list, long);
  va_end(list);
  return control(fd, command, argument, next.fcntl64.find() != nullptr ? next.fcntl64 : next.fcntl);
}

// libuv sets FIONBIO on each descriptor that it is given. On one of ours, that means a second handle, whose
// loop would not hear of the bytes on SDP.
int sdp_ioctl(int fd, unsigned long request, ...) {
  va_list list;
  va_start(list, request);
  void* argument = va_arg(list, void*);
  va_end(list);
  const auto command = static_cast<uint32_t>(request);
  if (fd == -1 && command == kStandDown && host.standDown != nullptr) return host.standDown(), 0;
  if (command == FIONCLEX && !beforeChangingFlags(fd, false)) return -1;
  if (command == FIONBIO)
    return beforeChangingFlags(fd, false) ? afterChangingFlags(fd, next.ioctl(fd, request, argument)) : -1;
  const bool needsKernel =
      command == FIOASYNC || command == FIOSETOWN || command == SIOCSPGRP || command == SIOCATMARK;
  if (needsKernel && !leave(fd)) return -1;
  if (const Access socket{command == FIONREAD && argument != nullptr ? fd : -1}) {
    *static_cast<int*>(argument) = static_cast<int>(socket->unread());
    return 0;
  }
  return next.ioctl(fd, request, argument);
}

}  // namespace sdp::hooks
