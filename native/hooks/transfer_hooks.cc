// The calls that read and write.
#include <climits>
#include <cstring>

#include "hooks/transfer.h"

namespace sdp::hooks {
namespace {

template <typename Libc>
ssize_t transferOne(int fd, const void* bytes, size_t size, int flags, bool writes, Libc libc) {
  const iovec piece{const_cast<void*>(bytes), size};
  return transfer(fd, {{&piece, 1}, flags, writes}, libc);
}

// The kernel refuses any other count of pieces.
template <typename Libc>
ssize_t transferMany(int fd, const iovec* pieces, size_t count, int flags, bool writes, Libc libc) {
  return count <= IOV_MAX && (pieces != nullptr || count == 0)
             ? transfer(fd, {{pieces, count}, flags, writes}, libc)
             : libc();
}

ssize_t sendWithControl(int fd, const msghdr& message, int flags) {
  const ssize_t result = leave(fd) && leavePassed(message) ? next.sendmsg(fd, &message, flags) : -1;
  if (result >= 0) onPassed(message);
  return result;
}

}  // namespace

[[gnu::hot]] ssize_t sdp_read(int fd, void* into, size_t size) {
  const auto libc = [&] { return next.read(fd, into, size); };
  return size > 0 ? transferOne(fd, into, size, 0, false, libc) : libc();
}

ssize_t sdp___read_chk(int fd, void* into, size_t size, size_t room) {
  return size <= room ? sdp_read(fd, into, size) : next.__read_chk(fd, into, size, room);
}

ssize_t sdp_readv(int fd, const iovec* pieces, int count) {
  return transferMany(fd, pieces, count, 0, false, [&] { return next.readv(fd, pieces, count); });
}

[[gnu::hot]] ssize_t sdp_recv(int fd, void* into, size_t size, int flags) {
  return transferOne(fd, into, size, flags, false, [&] { return next.recv(fd, into, size, flags); });
}

ssize_t sdp___recv_chk(int fd, void* into, size_t size, size_t room, int flags) {
  return size <= room ? sdp_recv(fd, into, size, flags) : next.__recv_chk(fd, into, size, room, flags);
}

ssize_t sdp_recvfrom(int fd, void* into, size_t size, int flags, sockaddr* from, socklen_t* fromSize) {
  bool wasLibc = false;
  const ssize_t result = transferOne(fd, into, size, flags, false, [&] {
    wasLibc = true;
    return next.recvfrom(fd, into, size, flags, from, fromSize);
  });
  // TCP names no sender.
  if (result >= 0 && !wasLibc && from != nullptr && fromSize != nullptr) *fromSize = 0;
  return result;
}

ssize_t sdp___recvfrom_chk(int fd, void* into, size_t size, size_t room, int flags, sockaddr* from,
                           socklen_t* fromSize) {
  return size <= room ? sdp_recvfrom(fd, into, size, flags, from, fromSize)
                      : next.__recvfrom_chk(fd, into, size, room, flags, from, fromSize);
}

ssize_t sdp_recvmsg(int fd, msghdr* message, int flags) {
  if (message == nullptr) return next.recvmsg(fd, message, flags);
  // libuv reads this way only where descriptors may come, which only the kernel's connection can carry.
  if (const Slot* slot = slotOf(fd); slot != nullptr && slot->tracking.loop && !leave(fd)) return -1;
  bool wasLibc = false;
  const ssize_t result = transferMany(fd, message->msg_iov, message->msg_iovlen, flags, false, [&] {
    wasLibc = true;
    return next.recvmsg(fd, message, flags);
  });
  if (result < 0 || wasLibc) return result;
  if (message->msg_name != nullptr) message->msg_namelen = 0;
  message->msg_controllen = 0;
  message->msg_flags = flags & MSG_CMSG_CLOEXEC;
  return result;
}

[[gnu::hot]] ssize_t sdp_write(int fd, const void* from, size_t size) {
  return transferOne(fd, from, size, 0, true, [&] { return next.write(fd, from, size); });
}

[[gnu::hot]] ssize_t sdp_writev(int fd, const iovec* pieces, int count) {
  return transferMany(fd, pieces, count, 0, true, [&] { return next.writev(fd, pieces, count); });
}

[[gnu::hot]] ssize_t sdp_send(int fd, const void* from, size_t size, int flags) {
  return transferOne(fd, from, size, flags, true, [&] { return next.send(fd, from, size, flags); });
}

// TCP ignores the address once it is connected.
ssize_t sdp_sendto(int fd, const void* from, size_t size, int flags, const sockaddr* to, socklen_t toSize) {
  return transferOne(fd, from, size, flags, true,
                     [&] { return next.sendto(fd, from, size, flags, to, toSize); });
}

ssize_t sdp_sendmsg(int fd, const msghdr* message, int flags) {
  const auto libc = [&] { return next.sendmsg(fd, message, flags); };
  if (message == nullptr) return libc();
  if (message->msg_controllen > 0) return sendWithControl(fd, *message, flags);
  return transferMany(fd, message->msg_iov, message->msg_iovlen, flags, true, libc);
}

int sdp_shutdown(int fd, int how) {
  if (how != SHUT_WR) return leave(fd) ? next.shutdown(fd, how) : -1;
  while (Slot* slot = useSlot(fd)) {
    if (const LibcCall call{*slot}) return next.shutdown(fd, how);
    std::optional<int> result;
    if (const Access socket{slot}) {
      result = socket->stream().shutDown();
      socket->onReadinessChanged();
    }
    if (result) return static_cast<int>(toLibc(*result));
  }
  return next.shutdown(fd, how);
}

}  // namespace sdp::hooks
