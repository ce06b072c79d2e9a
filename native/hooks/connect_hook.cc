#include "hooks/connect_hook.h"

#include <sys/un.h>

#include <cstring>

#include "fabric/os/socket_address.h"
#include "hooks/access.h"
#include "hooks/host.h"
#include "hooks/libc.h"

namespace sdp::hooks {
namespace {

constinit thread_local ExpectedConnect* expectedConnect = nullptr;

std::optional<sockets::Place> placeOf(const sockaddr* address, socklen_t size) {
  if (address == nullptr) return std::nullopt;
  if (const std::optional<Address> ip = fromSockaddr(address)) return sockets::Place{*ip};
  if (address->sa_family != AF_UNIX || size <= offsetof(sockaddr_un, sun_path)) return std::nullopt;
  const char* path = reinterpret_cast<const sockaddr_un*>(address)->sun_path;
  return sockets::Place{.path = {path, strnlen(path, size - offsetof(sockaddr_un, sun_path))}};
}

}  // namespace

void expectConnect(ExpectedConnect* expected) { expectedConnect = expected; }

int connectWithOffer(int fd, const sockaddr* address, socklen_t size, ExpectedConnect& expected) {
  const std::optional<sockets::Place> place = placeOf(address, size);
  if (!place) return next.connect(fd, address, size);
  const sockets::Dial dial{*place, expected.route, expected.needsSdp, address->sa_family == AF_INET6};
  // The server may accept before connect(2) has returned, so an offer on shared memory must be there first.
  expected.start =
      track(fd, expected.tracking, [&](sockets::Stream& stream) { return stream.beforeConnect(dial); });
  Failure& failure = expected.start.failure;
  if (failure && dial.needsSdp) return static_cast<int>(toLibc(-ECONNREFUSED));
  if (!failure && dial.route == sockets::Route::kDirect) return 0;
  const int result = next.connect(fd, address, size);
  const int error = errno;
  if (const Access socket{failure ? -1 : fd}) {
    const bool isUnderWay = result == 0 || error == EINPROGRESS || error == EINTR;
    failure = isUnderWay ? socket->stream().afterConnect(dial) : Failure{Cause::kBroken, error};
    if (failure) socket->onRefused(failure);
  }
  errno = error;
  return result;
}

int sdp_connect(int fd, const sockaddr* address, socklen_t size) {
  if (OwnCalls::areUnderWay() || address == nullptr) return next.connect(fd, address, size);
  sockets::Process::onProgramDescriptor(fd);
  if (ExpectedConnect* expected = std::exchange(expectedConnect, nullptr))
    return connectWithOffer(fd, address, size, *expected);
  const Slot* slot = useSlot(fd);
  if (slot != nullptr && slot->kind == Slot::Kind::kUnconnected) return host.connect(fd, address, size);
  // This dissolves a connection.
  if (slot != nullptr && size >= sizeof address->sa_family && address->sa_family == AF_UNSPEC)
    leaveAnyway(fd);
  return next.connect(fd, address, size);
}

}  // namespace sdp::hooks
