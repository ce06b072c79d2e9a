// Reading and writing.
#include <climits>
#include <csignal>
#include <cstring>

#include "hooks/libc.h"
#include "hooks/tracked_socket.h"

namespace sdp::hooks {
namespace {

using Pieces = std::span<const iovec>;

// Each gives nothing if the descriptor is not tracked.
std::optional<int64_t> readTracked(int fd, Pieces pieces) {
  const Access socket(fd);
  if (!socket) return std::nullopt;
  // The next bytes may lie on the other path.
  socket->onReadinessChanged();
  int64_t total = 0;
  for (const iovec& piece : pieces) {
    if (piece.iov_len == 0) continue;
    if (total > 0 && socket->stream().unread() == 0) break;
    const int64_t count = socket->stream().read({static_cast<std::byte*>(piece.iov_base), piece.iov_len});
    if (count < 0) return total > 0 ? total : count;
    total += count;
    if (static_cast<size_t>(count) < piece.iov_len) break;
  }
  return total;
}

std::optional<int64_t> writeTracked(int fd, Pieces pieces) {
  const Access socket(fd);
  if (!socket) return std::nullopt;
  if (EventLoop* loop = EventLoop::ofThread()) loop->onWrite();
  Gather bytes(pieces);
  const size_t size = bytes.size();
  const int64_t count = socket->stream().write(bytes);
  if (count != static_cast<int64_t>(size) || socket->loopEntry().masked != 0) socket->onReadinessChanged();
  return count;
}

// The signal is raised with the lock released, since its handler may write.
ssize_t finishWrite(int64_t result) {
  if (result == -EPIPE) raise(SIGPIPE);
  return toLibc(result);
}

// The kernel refuses any other count.
bool isPieceCount(int count) { return count >= 0 && count <= IOV_MAX; }

ssize_t readHook(int fd, void* into, size_t size) {
  const iovec piece{into, size};
  const std::optional<int64_t> result = readTracked(fd, {&piece, 1});
  return result ? toLibc(*result) : next.read(fd, into, size);
}

ssize_t readCheckedHook(int fd, void* into, size_t size, size_t room) {
  return size <= room && table.find(fd) != nullptr ? readHook(fd, into, size)
                                                   : next.readChecked(fd, into, size, room);
}

ssize_t readvHook(int fd, const iovec* pieces, int count) {
  const std::optional<int64_t> result =
      isPieceCount(count) ? readTracked(fd, Pieces(pieces, count)) : std::nullopt;
  return result ? toLibc(*result) : next.readv(fd, pieces, count);
}

ssize_t writeHook(int fd, const void* from, size_t size) {
  const iovec piece{const_cast<void*>(from), size};
  const std::optional<int64_t> result = writeTracked(fd, {&piece, 1});
  return result ? finishWrite(*result) : next.write(fd, from, size);
}

ssize_t writevHook(int fd, const iovec* pieces, int count) {
  const std::optional<int64_t> result =
      isPieceCount(count) ? writeTracked(fd, Pieces(pieces, count)) : std::nullopt;
  return result ? finishWrite(*result) : next.writev(fd, pieces, count);
}

template <typename Visit>
void forEachPassed(const msghdr& message, Visit visit) {
  auto& header = const_cast<msghdr&>(message);
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    const size_t length = std::min<size_t>(part->cmsg_len, message.msg_controllen);
    for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= length; i++) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + i * sizeof fd, sizeof fd);
      visit(fd);
    }
  }
}

// libuv uses these two on a stream only to pass descriptors, which only the kernel's connection can carry.
ssize_t sendmsgHook(int fd, const msghdr* message, int flags) {
  if (!Access(fd).leave()) return -1;
  if (message == nullptr || message->msg_controllen == 0) return next.sendmsg(fd, message, flags);
  bool mayPass = true;
  forEachPassed(*message, [&](int passed) {
    mayPass = mayPass && Access(passed).leave(sockets::Stream::Sharing::kPassed);
  });
  if (!mayPass) return -1;
  const ssize_t result = next.sendmsg(fd, message, flags);
  if (result < 0) return result;
  forEachPassed(*message, [](int passed) {
    if (const Access socket{passed}) socket->stream().onPassed();
  });
  return result;
}

ssize_t recvmsgHook(int fd, msghdr* message, int flags) {
  return Access(fd).leave() ? next.recvmsg(fd, message, flags) : -1;
}

int shutdownHook(int fd, int how) {
  std::optional<int> result;
  if (Access socket{fd}) {
    if (how == SHUT_WR) result = socket->stream().shutDown();
    if (how != SHUT_WR && !socket.leave()) return -1;
  }
  return result ? static_cast<int>(toLibc(*result)) : next.shutdown(fd, how);
}

}  // namespace

std::vector<Hook> transferHooks() {
  return {{"read", readHook, next.read, true},
          {"__read_chk", readCheckedHook, next.readChecked},
          {"readv", readvHook, next.readv},
          {"write", writeHook, next.write, true},
          {"writev", writevHook, next.writev, true},
          {"sendmsg", sendmsgHook, next.sendmsg, true},
          {"recvmsg", recvmsgHook, next.recvmsg, true},
          {"shutdown", shutdownHook, next.shutdown, true}};
}

}  // namespace sdp::hooks
