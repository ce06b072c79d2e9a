// Making connections. Node has lib/ for this.
#include <fcntl.h>
#include <netinet/in.h>

#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "hooks/access.h"
#include "hooks/candidates.h"
#include "hooks/connect_hook.h"
#include "hooks/exit.h"
#include "hooks/libc.h"
#include "library/host.h"
#include "library/listeners.h"
#include "library/settings.h"
#include "library/traffic_log.h"

namespace sdp::library {
namespace {

using hooks::next;
using hooks::Slot;
using Kind = Slot::Kind;

// stdio reads and writes these inside libc.
bool isStandard(int fd) { return fd <= STDERR_FILENO; }

bool isWatching() { return !OwnCalls::areUnderWay() && !hasStoodDown(); }

void beginCandidate(Slot& slot, bool accepted, sockets::Transports allowed, bool eager) {
  if (slot.tracking.profile != profile()) slot.tracking.profile = profile();
  slot.tracking.label.accepted = accepted;
  slot.tracking.allowed = allowed;
  slot.reason = Cause::kNotBusy;
  hooks::watchForExit();
  logTrafficAtExit();
  hooks::makeCandidate(slot, eager);
}

// A server without TCP looks for the offer only at its accept.
std::optional<sockets::Route> findEarlyRoute(sockets::Transports allowed, const Address& address) {
  hooks::host.beforeJoin();
  const OwnCalls own;
  Failure failure;
  sockets::Process* process = sockets::Process::open(failure);
  if (process == nullptr) return std::nullopt;
  const sockets::Lock lock(process->engine());
  sockets::Route route{};
  return sockets::findRoute(*process, *profile(), allowed, {address}, route) ? std::nullopt
                                                                             : std::optional(route);
}

// A server that takes one connection closes its listener long before that is busy, so a client looks now. It
// remembers the answers for a second, so that a stream of short connections pays nothing for this.
bool isAnnounced(const Address& address) {
  struct Answer {
    Address address;
    Time until;
    bool isAnnounced;
  };
  static constinit thread_local std::array<Answer, 8> answers{};
  const Time now = engine::steadyNow();
  Answer& answer = answers[address.port % answers.size()];
  if (now < answer.until && answer.address == address) return answer.isAnnounced;
  const OwnCalls own;
  const int error = errno;
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data());
  const std::array pair{Descriptor::brief(ends[0]), Descriptor::brief(ends[1])};
  const auto finds = [&](bool joinsLate) {
    return !sockets::findAnnouncement(pair[0], *profile(), {address, {}, joinsLate});
  };
  answer = {address, now + std::chrono::seconds(1), finds(true) || finds(false)};
  errno = error;
  return answer.isAnnounced;
}

template <typename Libc>
int acceptConnection(int listener, Libc libc) {
  if (!isWatching()) return libc();
  // It may have come through an exec, or be a duplicate.
  if (const int error = errno; hooks::slotOf(listener) == nullptr) {
    if (getOption(listener, SOL_SOCKET, SO_ACCEPTCONN) != 0) addListener(listener);
    errno = error;
  }
  const Slot* slot = hooks::table.find(listener, Kind::kListener);
  if (slot != nullptr && !slot->isPolled) onAccepted(listener, -1);
  for (;;) {
    const int fd = libc();
    if (fd < 0) return fd;
    hooks::forget(fd);
    const std::optional<Accepted> accepted = slot != nullptr ? onAccepted(listener, fd) : std::nullopt;
    if (!accepted || !accepted->wasKeyFetch) {
      Slot* connection = accepted && !isStandard(fd) && profile() ? hooks::renew(fd) : nullptr;
      if (connection != nullptr)
        beginCandidate(*connection, true, accepted->allowed, accepted->clientWaits || !accepted->allowed.tcp);
      return fd;
    }
    next.close(fd);
    // The program has been told that a connection is waiting, and must not now block.
    if (slot->isPolled && (next.fcntl(listener, F_GETFL) & O_NONBLOCK) == 0)
      return static_cast<int>(hooks::toLibc(-ECONNABORTED));
  }
}

}  // namespace

int connectSocket(int fd, const sockaddr* address, socklen_t size) {
  Slot& slot = *hooks::table.find(fd);
  const bool isWhole =
      size >= sizeof(sockaddr_in) && (address->sa_family != AF_INET6 || size >= sizeof(sockaddr_in6));
  const std::optional<Address> peer =
      isWhole && profile() && !hooks::hasForkedSince(slot) ? fromSockaddr(address) : std::nullopt;
  const sockets::Transports allowed =
      peer ? transportsFor(sockets::Role::kClient, *peer) : sockets::Transports{};
  if (!allowed.shm && !allowed.rdma) {
    slot.kind = Kind::kPlain;
    return next.connect(fd, address, size);
  }
  if (const std::optional<sockets::Route> route =
          allowed.tcp ? std::nullopt : findEarlyRoute(allowed, *peer)) {
    sockets::Profile waiting = *profile();
    waiting.fallbackDelayRaised = true;
    hooks::ExpectedConnect expected{
        {.profile = std::make_shared<sockets::Profile>(waiting), .allowed = allowed}, *route};
    return hooks::connectWithOffer(fd, address, size, expected);
  }
  const bool wasAnnounced = allowed.shm && peer->isLoopback() && isAnnounced(*peer);
  const int result = next.connect(fd, address, size);
  if (const int error = errno;
      (result == 0 || error == EINPROGRESS || error == EINTR) && slot.kind == Kind::kUnconnected) {
    beginCandidate(slot, false, allowed, false);
    slot.tracking.wasAnnounced = wasAnnounced;
    errno = error;
  }
  return result;
}

}  // namespace sdp::library

namespace sdp::hooks {

int sdp_socket(int domain, int type, int protocol) {
  const int fd = next.socket(domain, type, protocol);
  if (fd < 0 || !library::isWatching()) return fd;
  const int error = errno;
  const bool isTcp = (domain == AF_INET || domain == AF_INET6) &&
                     (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
                     (protocol == 0 || protocol == IPPROTO_TCP);
  forget(fd);
  if (Slot* slot = isTcp && !library::isStandard(fd) && library::profile() ? renew(fd) : nullptr)
    slot->kind = Slot::Kind::kUnconnected;
  errno = error;
  return fd;
}

int sdp_listen(int fd, int backlog) {
  const int result = next.listen(fd, backlog);
  const Slot* slot = slotOf(fd);
  if (const int error = errno;
      result == 0 && library::isWatching() && (slot == nullptr || slot->kind == Slot::Kind::kUnconnected)) {
    library::addListener(fd);
    errno = error;
  }
  return result;
}

int sdp_accept(int listener, sockaddr* address, socklen_t* size) {
  const socklen_t room = size != nullptr ? *size : 0;
  return library::acceptConnection(listener, [&] {
    if (size != nullptr) *size = room;
    return next.accept(listener, address, size);
  });
}

int sdp_accept4(int listener, sockaddr* address, socklen_t* size, int flags) {
  const socklen_t room = size != nullptr ? *size : 0;
  return library::acceptConnection(listener, [&] {
    if (size != nullptr) *size = room;
    return next.accept4(listener, address, size, flags);
  });
}

}  // namespace sdp::hooks
