// What syscall(2) can do that the other hooks would have wanted to see.
#include <sched.h>
#include <sys/syscall.h>

#include "hooks/access.h"
#include "hooks/exit.h"
#include "hooks/libc.h"
#include "library/host.h"
#include "library/settings.h"

namespace sdp::library {
namespace {

// These have the same numbers on every architecture, and older headers lack them.
constexpr long kIoUringSetup = 425;
constexpr long kClone3 = 435;
constexpr long kCloseRange = 436;
constexpr long kEpollWait2 = 441;

// jemalloc makes system calls from inside its first malloc(3), where dlsym(3) would call that again.
long enterKernel(const hooks::SystemCall& call) {
  const auto& [first, second, third, fourth, fifth, sixth] = call.arguments;
  if (hooks::next.syscall.function != nullptr)
    return hooks::next.syscall(call.number, first, second, third, fourth, fifth, sixth);
#if defined(__x86_64__)
  long result = call.number;
  asm volatile("mov %4, %%r10\n mov %5, %%r8\n mov %6, %%r9\n syscall"
               : "+a"(result)
               : "D"(first), "S"(second), "d"(third), "m"(fourth), "m"(fifth), "m"(sixth)
               : "rcx", "r8", "r9", "r10", "r11", "memory");
#else
  long result = 0;
  asm volatile(
      "mov x8, %1\n ldp x0, x1, [%2]\n ldp x2, x3, [%2, #16]\n ldp x4, x5, [%2, #32]\n svc #0\n mov %0, x0"
      : "=r"(result)
      : "r"(call.number), "r"(call.arguments.data())
      : "x0", "x1", "x2", "x3", "x4", "x5", "x8", "memory");
#endif
  constexpr long kHighestErrno = 4095;
  return result < 0 && result >= -kHighestErrno ? hooks::toLibc(result) : result;
}

template <typename T>
T* pointer(long argument) {
  return reinterpret_cast<T*>(argument);  // NOLINT(performance-no-int-to-ptr)
}

// Returns the streams that it would pass by to TCP.
void prepareFor(const hooks::SystemCall& call) {
  const auto leaveArgument = [&](size_t index) {
    hooks::leaveAnyway(static_cast<int>(call.arguments[index]));
  };
  switch (call.number) {
    case SYS_splice: leaveArgument(2); return leaveArgument(0);
    case SYS_sendfile: leaveArgument(1); return leaveArgument(0);
    case SYS_read:
    case SYS_readv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmmsg:
    case SYS_shutdown:
    case SYS_connect:
    case SYS_setsockopt:
    case SYS_ioctl:
    case SYS_fcntl:
    case SYS_dup: return leaveArgument(0);
    case SYS_execve:
    case SYS_execveat: return beforeExec();
    case SYS_exit_group: return hooks::prepareForExit();
    case SYS_clone: return (call.arguments[0] & CLONE_THREAD) == 0 ? standDown() : void();
#ifdef SYS_fork
    case SYS_fork:
    case SYS_vfork:
    case SYS_select:
#endif
    // Node probes for io_uring in order to change its epoll set by it.
    case kClone3:
    case kIoUringSetup:
    case SYS_io_setup:
    case SYS_ppoll:
    case SYS_pselect6: return standDown();
    default: return;
  }
}

}  // namespace

long systemCall(const hooks::SystemCall& call) {
  const auto& [first, second, third, fourth, fifth, sixth] = call.arguments;
  const auto number = [](long argument) { return static_cast<int>(argument); };
  // Until the library has loaded, no descriptor is ours.
  if (hooks::next.syscall.function == nullptr || OwnCalls::areUnderWay()) return enterKernel(call);
  switch (call.number) {
    case SYS_close:
      if (Descriptor::isListed(number(first))) return hooks::toLibc(-EBADF);
      hooks::forget(number(first));
      return enterKernel(call);
    case kCloseRange: return hooks::sdp_close_range(first, second, number(third));
    case SYS_dup3: return hooks::sdp_dup3(number(first), number(second), number(third));
    case SYS_sendmsg: return hooks::sdp_sendmsg(number(first), pointer<msghdr>(second), number(third));
    case SYS_epoll_ctl:
      return hooks::sdp_epoll_ctl(number(first), number(second), number(third), pointer<epoll_event>(fourth));
    case SYS_epoll_pwait:
      return hooks::sdp_epoll_pwait(number(first), pointer<epoll_event>(second), number(third),
                                    number(fourth), pointer<sigset_t>(fifth));
    case kEpollWait2:
      if (hooks::next.epoll_pwait2.function == nullptr)
        return hooks::leaveAnyway(number(first)), enterKernel(call);
      return hooks::sdp_epoll_pwait2(number(first), pointer<epoll_event>(second), number(third),
                                     pointer<timespec>(fourth), pointer<sigset_t>(fifth));
#ifdef SYS_dup2
    case SYS_dup2: return hooks::sdp_dup2(number(first), number(second));
    case SYS_poll: return hooks::sdp_poll(pointer<pollfd>(first), second, number(third));
    case SYS_epoll_wait:
      return hooks::sdp_epoll_wait(number(first), pointer<epoll_event>(second), number(third),
                                   number(fourth));
#endif
    default: prepareFor(call); return enterKernel(call);
  }
}

}  // namespace sdp::library

namespace sdp::hooks {
namespace {

constexpr int kOnlyAtExec = 1 << 2;  // CLOSE_RANGE_CLOEXEC

// Calls `close(first, last)` for each stretch between descriptors of ours, until one fails.
int closeAround(unsigned first, unsigned last, auto close) {
  table.forEach([](int fd, Slot&) { forget(fd); }, first, last);
  for (int own = 0; (own = Descriptor::nextListed(first)) >= 0 && static_cast<unsigned>(own) <= last;
       first = own + 1) {
    if (first < static_cast<unsigned>(own) && close(first, own - 1) != 0) return -1;
  }
  return first <= last ? close(first, last) : 0;
}

}  // namespace

int sdp_close_range(unsigned first, unsigned last, int flags) {
  const auto close = [&](unsigned from, unsigned to) {
    return static_cast<int>(library::enterKernel({library::kCloseRange, {from, to, flags}}));
  };
  // A kernel that lacks the call, or refuses the flags, must not have streams ended for nothing.
  const bool closes = first <= last && (flags & kOnlyAtExec) == 0 && close(UINT32_MAX, UINT32_MAX) == 0;
  return closes ? closeAround(first, last, close) : close(first, last);
}

void sdp_closefrom(int first) {
  closeAround(std::max(first, 0), UINT32_MAX, [](unsigned from, unsigned to) {
    if (to == UINT32_MAX) return next.closefrom(static_cast<int>(from)), 0;
    if (library::enterKernel({library::kCloseRange, {from, to, 0}}) == 0) return 0;
    for (; from <= to; from++) next.close(static_cast<int>(from));
    return 0;
  });
}

}  // namespace sdp::hooks
