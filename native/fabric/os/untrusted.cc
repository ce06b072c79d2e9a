#include "fabric/os/untrusted.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>

#include "fabric/os/socket_option.h"
#include "fabric/os/thread.h"

namespace sdp {
namespace {

constexpr int kMostClosing = 16;
constinit std::atomic<int> closingCount{0};

}  // namespace

bool closesAtOnce(int fd) {
  return (fcntl(fd, F_GETFL) & O_PATH) != 0 || fcntl(fd, F_GET_SEALS) >= 0 ||
         getOption(fd, SOL_SOCKET, SO_DOMAIN) == AF_UNIX;
}

bool hasUnreadMessages(int socket) {
  const OwnCalls own;
  const int error = errno;
  pollfd input{socket, POLLIN, 0};
  bool hasAny = poll(&input, 1, 0) > 0 && (input.revents & POLLIN) != 0;
  const bool isConnection = hasAny && getOption(socket, SOL_SOCKET, SO_ACCEPTCONN) == 0;
  if (int count = 0; isConnection && getOption(socket, SOL_SOCKET, SO_TYPE) == SOCK_STREAM) {
    hasAny = ioctl(socket, FIONREAD, &count) != 0 || count > 0;
  } else if (isConnection) {
    // An empty message reads like the end, except that it has credentials, for which this leaves no room.
    setOption(socket, SOL_SOCKET, SO_PASSCRED, 1);
    msghdr none{};
    hasAny = (input.revents & POLLERR) != 0 ||
             (recvmsg(socket, &none, MSG_PEEK | MSG_DONTWAIT) == 0 && (none.msg_flags & MSG_CTRUNC) != 0);
  }
  errno = error;
  return hasAny;
}

void keepUrgentBytesInline(int socket) { setOption(socket, SOL_SOCKET, SO_OOBINLINE, 1); }

void closeAside(Descriptor descriptor) {
  const int error = errno;
  closingCount++;
  auto* owned = new Descriptor(std::move(descriptor));
  const auto close = [owned] {
    delete owned;
    closingCount--;
  };
  if (!startDetachedThread("sdp-net-close", close)) close();
  errno = error;
}

bool isClosingTooMany() { return closingCount >= kMostClosing; }
void forgetClosingInChild() { closingCount = 0; }

}  // namespace sdp
