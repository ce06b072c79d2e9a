// Socket options and addresses. They are the kernel's, but for a reset that a stream has set up for itself,
// and for a placeholder.
#include "hooks/children.h"
#include "hooks/libc.h"
#include "hooks/tracked_socket.h"

namespace sdp::hooks {
namespace {

int setOptionHook(int fd, int level, int name, const void* value, socklen_t size) {
  if (const Access socket{value != nullptr ? fd : -1}) {
    if (!socket->stream().onSetOption(level, name, {static_cast<const std::byte*>(value), size})) return 0;
  }
  return next.setsockopt(fd, level, name, value, size);
}

template <auto kNext>
int nameHook(int fd, sockaddr* address, socklen_t* size) {
  std::optional<int> result;
  if (const Access socket{isForkedChild() ? -1 : fd}; socket && socket->stream().direct() != nullptr)
    result = socket->stream().direct()->name(kNext == &Next::getpeername, address, size);
  return result ? static_cast<int>(toLibc(*result)) : (next.*kNext)(fd, address, size);
}

}  // namespace

std::vector<Hook> optionHooks() {
  return {{"setsockopt", setOptionHook, next.setsockopt},
          {"getsockname", nameHook<&Next::getsockname>, next.getsockname},
          {"getpeername", nameHook<&Next::getpeername>, next.getpeername}};
}

}  // namespace sdp::hooks
