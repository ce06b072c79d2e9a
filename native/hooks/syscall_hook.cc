// syscall(2), by which libuv closes, and by which any program can make the other hooked calls.
#include <sys/syscall.h>

#include "hooks/access.h"
#include "hooks/host.h"
#include "hooks/libc.h"

namespace sdp::hooks {
namespace {

// io_uring_enter(2) has this number on every architecture, and older headers lack it.
constexpr long kIoUringEnter = 426;

}  // namespace

// Like libc's own, it passes on six arguments, however many there are.
__attribute__((no_sanitize("address"))) long sdp_syscall(long number, ...) {
  SystemCall call{number, {}};
  va_list list;
  va_start(list, number);
  for (long& argument : call.arguments) argument = va_arg(list, long);
  va_end(list);
  if (host.systemCall != nullptr) return host.systemCall(call);
  const auto& [first, second, third, fourth, fifth, sixth] = call.arguments;
  if (number == SYS_close) forget(static_cast<int>(first));
  if (number == kIoUringEnter && EventLoop::ofThread() != nullptr)
    EventLoop::ofThread()->onInterestsChanged();
  return next.syscall(number, first, second, third, fourth, fifth, sixth);
}

}  // namespace sdp::hooks
