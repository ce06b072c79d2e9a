#include "fuzz/system_calls.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "fabric/shm/layout.h"

namespace sdp::testing {

SystemCalls systemCalls;

namespace {

bool fails(const char* name, int error) {
  const uint64_t call = ++systemCalls.calls;
  if (call < systemCalls.failFrom || call > systemCalls.failThrough) return false;
  if (systemCalls.firstFailed == nullptr) systemCalls.firstFailed = name;
  errno = error;
  return true;
}

int opened(int fd) {
  if (fd >= 0) systemCalls.descriptors.insert(fd);
  return fd;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker chooses these names
#define WRAP(result, name, parameters)        \
  extern "C" result __real_##name parameters; \
  extern "C" result __wrap_##name parameters

WRAP(int, socketpair, (int domain, int type, int protocol, int* ends)) {
  if (fails("socketpair", EMFILE) || __real_socketpair(domain, type, protocol, ends) != 0) return -1;
  systemCalls.descriptors.insert(ends, ends + 2);
  return 0;
}

WRAP(ssize_t, send, (int fd, const void* bytes, size_t size, int flags)) {
  return fails("send", ENOBUFS) ? -1 : __real_send(fd, bytes, size, flags);
}

WRAP(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  return message->msg_controllen > 0 && fails("sendmsg", ETOOMANYREFS) ? -1
                                                                       : __real_sendmsg(fd, message, flags);
}

WRAP(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  // With no descriptor left, the kernel gives the bytes alone.
  if (fails("recvmsg", EMFILE)) message->msg_controllen = 0;
  const ssize_t size = __real_recvmsg(fd, message, flags);
  if (const cmsghdr* rights = size < 0 ? nullptr : CMSG_FIRSTHDR(message)) {
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int received = -1;
      std::memcpy(&received, CMSG_DATA(rights) + at, sizeof received);
      opened(received);
    }
  }
  return size;
}

WRAP(int, memfd_create, (const char* name, unsigned flags)) {
  return fails("memfd_create", EMFILE) ? -1 : opened(__real_memfd_create(name, flags));
}

WRAP(int, ftruncate, (int fd, off_t size)) {
  return fails("ftruncate", EFBIG) ? -1 : __real_ftruncate(fd, size);
}

WRAP(int, madvise, (void* address, size_t size, int advice)) {
  return fails("madvise", ENOMEM) ? -1 : __real_madvise(address, size, advice);
}

WRAP(void*, mmap, (void* address, size_t size, int protection, int flags, int fd, off_t offset)) {
  if (fd < 0) return __real_mmap(address, size, protection, flags, fd, offset);  // not a link's
  if (fails("mmap", ENOMEM)) return MAP_FAILED;
  // Straight to the kernel: ASan would map the range's shadow afresh, though nothing ever poisons it.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* memory = reinterpret_cast<void*>(syscall(SYS_mmap, address, size, protection, flags, fd, offset));
  systemCalls.mappings += memory != MAP_FAILED;
  return memory;
}

WRAP(int, munmap, (void* address, size_t size)) {
  systemCalls.mappings--;
  return static_cast<int>(syscall(SYS_munmap, address, size));
}

WRAP(int, epoll_ctl, (int epoll, int operation, int fd, epoll_event* event)) {
  if (operation == EPOLL_CTL_ADD && fails("epoll_ctl", ENOSPC)) return -1;
  return __real_epoll_ctl(epoll, operation, fd, event);
}

WRAP(int, close, (int fd)) {
  systemCalls.descriptors.erase(fd);
  return __real_close(fd);
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

}  // namespace sdp::testing
