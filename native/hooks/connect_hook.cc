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

void makeOffer(int fd, const sockets::Place& place, ExpectedConnect& expected) {
  sockets::Process* process = sockets::Process::open(expected.failure);
  if (process == nullptr) return;
  const sockets::Lock lock(process->engine());
  if (TrackedSocket* socket = TrackedSocket::create(*process, fd, expected.tracking, expected.failure))
    expected.failure = socket->stream().offer(place, expected.needsSdp, expected.worthWaiting);
}

int connectHook(int fd, const sockaddr* address, socklen_t size) {
  ExpectedConnect* expected = std::exchange(expectedConnect, nullptr);
  const std::optional<sockets::Place> place = expected != nullptr ? placeOf(address, size) : std::nullopt;
  // The server may accept before connect(2) has returned, so the offer must be there first.
  if (place) makeOffer(fd, *place, *expected);
  const int result = next.connect(fd, address, size);
  const int error = errno;
  if (place && !expected->failure && result != 0 && error != EINPROGRESS && error != EINTR) {
    expected->failure = {Cause::kNoListener, error};
    if (const Access socket{fd}) socket->close();
  }
  errno = error;
  return result;
}

}  // namespace

void expectConnect(ExpectedConnect* expected) { expectedConnect = expected; }

std::vector<Hook> connectHooks() { return {{"connect", connectHook, next.connect, true}}; }

}  // namespace sdp::hooks
