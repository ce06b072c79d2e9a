// Socket options and addresses. They are the kernel's, but for a reset that a stream has set up for itself,
// and for a placeholder.
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstring>

#include "hooks/access.h"
#include "hooks/libc.h"

namespace sdp::hooks {
namespace {

// Linux's numbers, which older headers lack.
constexpr int kZeroCopy = 60;
constexpr int kTcpUpperLayer = 31;
constexpr int kTcpZeroCopyReceive = 35;
constexpr int kTcpReportUnread = 36;

// Whether it changes what reads and writes do, in a way that only the kernel's connection can.
bool needsKernel(int level, int name, Bytes value) {
  int number = 0;
  std::memcpy(&number, value.data(), std::min(value.size(), sizeof number));
  if (level == IPPROTO_TCP) return name == kTcpUpperLayer || name == kTcpReportUnread || name == TCP_REPAIR;
  if (level != SOL_SOCKET) return false;
  if (name == SO_RCVLOWAT) return number > 1;
  return name == SO_PEEK_OFF ||
         (number != 0 && (name == SO_OOBINLINE || name == kZeroCopy || name == SO_TIMESTAMP ||
                          name == SO_TIMESTAMPNS || name == SO_TIMESTAMPING));
}

template <typename Libc>
int name(int fd, bool ofPeer, sockaddr* address, socklen_t* size, Libc& libc) {
  std::optional<int> result;
  Slot* slot = slotOf(fd);
  if (const Access socket{slot != nullptr && slot->tracking.loop && !isInherited(*slot) ? slot : nullptr}) {
    if (const sockets::DirectStream* direct = socket->stream().direct())
      result = direct->name(ofPeer, address, size);
  }
  return result ? static_cast<int>(toLibc(*result)) : libc(fd, address, size);
}

}  // namespace

int sdp_setsockopt(int fd, int level, int name, const void* value, socklen_t size) {
  Slot* slot = value != nullptr ? useSlot(fd) : nullptr;
  const Bytes bytes(static_cast<const std::byte*>(value), slot != nullptr ? size : 0);
  if (slot != nullptr && needsKernel(level, name, bytes)) {
    // The sockets that a listener accepts inherit its options.
    if (slot->kind == Slot::Kind::kListener || slot->kind == Slot::Kind::kUnconnected) {
      forget(fd);
      slot->kind = Slot::Kind::kExcluded;
    }
    leaveAnyway(fd);
  }
  if (const Access socket{slot}) {
    socket->onFlagsChanged();
    return socket->stream().onSetOption(level, name, bytes) ? next.setsockopt(fd, level, name, value, size)
                                                            : 0;
  }
  return next.setsockopt(fd, level, name, value, size);
}

[[gnu::hot]] int sdp_getsockopt(int fd, int level, int name, void* value, socklen_t* size) {
  if (level == IPPROTO_TCP && name == kTcpZeroCopyReceive) leaveAnyway(fd);
  const bool mayBeOurs = level == SOL_SOCKET && (name == SO_LINGER || name == SO_ERROR);
  const Access socket(mayBeOurs ? fd : -1);
  const int result = next.getsockopt(fd, level, name, value, size);
  if (result == 0 && socket) socket->stream().onGetOption(name, {static_cast<std::byte*>(value), *size});
  return result;
}

int sdp_getsockname(int fd, sockaddr* address, socklen_t* size) {
  return name(fd, false, address, size, next.getsockname);
}
int sdp_getpeername(int fd, sockaddr* address, socklen_t* size) {
  return name(fd, true, address, size, next.getpeername);
}

}  // namespace sdp::hooks
