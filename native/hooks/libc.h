// The calls that are hooked, and what each hook calls for a descriptor that is none of its business.
#pragma once

#include <spawn.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstdint>
#include <vector>

namespace sdp::hooks {

// These are libc's functions, or those of whoever hooked them earlier.
struct Next {
  ssize_t (*read)(int, void*, size_t);
  ssize_t (*readChecked)(int, void*, size_t, size_t);
  ssize_t (*readv)(int, const iovec*, int);
  ssize_t (*write)(int, const void*, size_t);
  ssize_t (*writev)(int, const iovec*, int);
  ssize_t (*sendmsg)(int, const msghdr*, int);
  ssize_t (*recvmsg)(int, msghdr*, int);
  int (*connect)(int, const sockaddr*, socklen_t);
  int (*shutdown)(int, int);
  int (*setsockopt)(int, int, int, const void*, socklen_t);
  int (*getsockname)(int, sockaddr*, socklen_t*);
  int (*getpeername)(int, sockaddr*, socklen_t*);
  int (*execve)(const char*, char* const*, char* const*);
  int (*close)(int);
  long (*syscall)(long, ...);
  int (*dup)(int);
  int (*dup2)(int, int);
  int (*dup3)(int, int, int);
  int (*fcntl)(int, int, ...);
  int (*fcntl64)(int, int, ...);
  int (*ioctl)(int, unsigned long, ...);
  int (*spawnDup2)(posix_spawn_file_actions_t*, int, int);
  int (*epollWait)(int, epoll_event*, int, int, const sigset_t*);
  int (*epollControl)(int, int, int, epoll_event*);
};
inline constinit Next next{};

struct Hook {
  template <typename Function>
  Hook(const char* name, Function* replacement, Function*& next, bool essential = false)
      : name(name),
        replacement(reinterpret_cast<void*>(replacement)),
        next(reinterpret_cast<void**>(&next)),
        essential(essential) {}

  const char* name;
  void* replacement;
  void** next;
  bool essential;  // a program that reaches the kernel without this call can't be hooked
};

// Each file of hooks lists its own.
std::vector<Hook> transferHooks();
std::vector<Hook> descriptorHooks();
std::vector<Hook> waitHooks();
std::vector<Hook> connectHooks();
std::vector<Hook> optionHooks();
std::vector<Hook> exitHooks();

// From now on, exit(3) first gives the kernel what only this process has.
void watchForExit();

// Turns a count or a negative errno into libc's form.
inline ssize_t toLibc(int64_t result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

}  // namespace sdp::hooks
