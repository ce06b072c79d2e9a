#include "hooks/connect_hook.h"

#include <sys/un.h>

#include <cstring>

#include "fabric/os/socket_address.h"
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

sockets::Stream::Start beforeConnect(int fd, const sockets::Dial& dial, const Tracking& tracking) {
  Failure failure;
  sockets::Process* process = sockets::Process::open(failure);
  if (process == nullptr) return {failure};
  const sockets::Lock lock(process->engine());
  TrackedSocket* socket = TrackedSocket::create(*process, fd, tracking, failure);
  return socket != nullptr ? socket->stream().beforeConnect(dial) : sockets::Stream::Start{failure};
}

int connectHook(int fd, const sockaddr* address, socklen_t size) {
  ExpectedConnect* expected = std::exchange(expectedConnect, nullptr);
  const std::optional<sockets::Place> place = expected != nullptr ? placeOf(address, size) : std::nullopt;
  if (!place) return next.connect(fd, address, size);
  const sockets::Dial dial{*place, expected->route, expected->needsSdp, address->sa_family == AF_INET6};
  // The server may accept before connect(2) has returned, so an offer on shared memory must be there first.
  Failure& failure = (expected->start = beforeConnect(fd, dial, expected->tracking)).failure;
  if (failure && dial.needsSdp) return static_cast<int>(toLibc(-ECONNREFUSED));
  if (!failure && dial.route == sockets::Route::kDirect) return 0;
  const int result = next.connect(fd, address, size);
  const int error = errno;
  if (const Access socket{failure ? -1 : fd}) {
    const bool isUnderWay = result == 0 || error == EINPROGRESS || error == EINTR;
    failure = isUnderWay ? socket->stream().afterConnect(dial) : Failure{Cause::kNoListener, error};
    if (!isUnderWay) socket->close();
  }
  errno = error;
  return result;
}

}  // namespace

void expectConnect(ExpectedConnect* expected) { expectedConnect = expected; }

std::vector<Hook> connectHooks() { return {{"connect", connectHook, next.connect, true}}; }

}  // namespace sdp::hooks
