#include "fabric/os/client_ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include <algorithm>

#include "fabric/os/proc_file.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"

namespace sdp {
namespace {

// Connections that come and go take turns with so many ports, and then make no system call for one.
constexpr rlim_t kMaxIdle = 1024;
constexpr rlim_t kDescriptorsPerIdlePort = 16;
constexpr uint32_t kFirstUnprivileged = 1024;

}  // namespace

ClientPorts::Lease::~Lease() {
  if (!seenByServer_) {
    owner_.inUse_.erase(reservation_);
    return;
  }
  Reservations& idle = owner_.idle(reservation_->family);
  reservation_->idleAtLastTrim = false;
  idle.splice(idle.end(), owner_.inUse_, reservation_);
  if (idle.size() > owner_.maxIdle_) idle.pop_front();
}

std::unique_ptr<ClientPorts::Lease> ClientPorts::reserve(const Address& server) {
  if (!limitsRead_) readLimits();
  Reservations& spare = idle(server.family);
  // A port is reused as late as possible: the server's program may not yet have handled the last close.
  const bool rotate = !spare.empty() && spare.size() >= maxIdle_ / 2;
  if (rotate || !bindAnother(server.family)) {
    if (spare.empty()) return nullptr;
    inUse_.splice(inUse_.end(), spare, spare.begin());
  }
  return std::make_unique<Lease>(*this, std::prev(inUse_.end()));
}

bool ClientPorts::bindAnother(Family family) {
  if (exhausted_) return false;
  Descriptor socket(openTcpSocket(family));
  if (!socket) return false;
  if (!bindTo(socket.get(), {.family = family})) {
    exhausted_ = errno == EADDRINUSE;
    return false;
  }
  const uint16_t port = nameOf(socket.get()).value_or(Address{}).port;
  // Linux gives bind() every second port, and the others only when those have run out. They are left for
  // connect(), which skips any bound port: taking them all would stop TCP on the whole host.
  exhausted_ = port == 0 || port % 2 == firstEphemeral_ % 2;
  if (!exhausted_) inUse_.push_back({std::move(socket), family, port});
  return !exhausted_;
}

uint16_t ClientPorts::nextOutsideEphemeralRange() {
  const uint32_t above = UINT16_MAX - lastEphemeral_;
  const uint32_t below = std::max<uint32_t>(firstEphemeral_, kFirstUnprivileged) - kFirstUnprivileged;
  if (above + below == 0) return 0;
  const uint32_t index = nextOutside_++ % (above + below);
  return index < above ? UINT16_MAX - index : firstEphemeral_ - 1 - (index - above);
}

void ClientPorts::readLimits() {
  limitsRead_ = true;
  if (const auto range = readNumbers("/proc/sys/net/ipv4/ip_local_port_range"); range && range->size() == 2) {
    firstEphemeral_ = range->front();
    lastEphemeral_ = range->back();
  }
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  maxIdle_ = std::min(kMaxIdle, descriptors.rlim_cur / kDescriptorsPerIdlePort);
}

void ClientPorts::trim() {
  for (Reservations& idle : idle_) {
    idle.remove_if([](const Reservation& reservation) { return reservation.idleAtLastTrim; });
    for (Reservation& reservation : idle) reservation.idleAtLastTrim = true;
  }
  exhausted_ = limitsRead_ = false;
}

// Binding is not enough here: libuv binds with SO_REUSEADDR, so another client may name the same port.
// With TCP Fast Open, connect() enters the addresses in the table and leaves the SYN to the first write.
Failure claimAddressPair(const Address& local, const Address& peer, Descriptor& claim) {
  Descriptor socket(openTcpSocket(peer.family));
  const auto set = [&](int level, int option, int value) {
    return setOption(socket.get(), level, option, value);
  };
  // A kernel that has suspended Fast Open sends the SYN at once. The minimum TTL then drops the answer, so
  // that the server never accepts a connection.
  const bool ready = socket && set(SOL_SOCKET, SO_REUSEADDR, 1) &&
                     set(IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1) &&
                     set(IPPROTO_TCP, TCP_FASTOPEN_NO_COOKIE, 1) &&
                     (peer.family == Family::kIpv4 ? set(IPPROTO_IP, IP_MINTTL, UINT8_MAX)
                                                   : set(IPPROTO_IPV6, IPV6_MINHOPCOUNT, UINT8_MAX)) &&
                     bindTo(socket.get(), local);
  if (!ready) return {};
  if (connectTo(socket.get(), peer)) {
    claim = std::move(socket);
  } else if (errno == EADDRNOTAVAIL) {
    return localPortTaken();
  }
  return {};
}

}  // namespace sdp
