#include "fabric/verbs/key_issuer.h"
#if SDP_HAS_RDMA

#include <netinet/in.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cstdlib>

#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"

namespace sdp::verbs {
namespace {

// The connection may wait this long for a busy program. The client's TIME-WAIT, which lasts as long, keeps
// others off the address meanwhile.
constexpr auto kExpectedFor = std::chrono::seconds(60);
constexpr size_t kMaxExpected = 4096;
constexpr itimerspec kBriefly{.it_interval = {}, .it_value = {.tv_sec = 5, .tv_nsec = 0}};

struct Grant {
  // Anyone can read a plain server's greeting, so that must not pass for a key.
  std::array<char, 8> magic{'S', 'D', 'P', '-', 'K', 'E', 'Y', '1'};
  PortKey key;
};

// Node itself doesn't start without the kernel's random numbers.
template <typename Value>
Value unguessable() {
  Value value{};
  if (getentropy(value.data(), value.size()) != 0) std::abort();
  return value;
}

}  // namespace

Secret KeyIssuer::newSecret() { return unguessable<Secret>(); }

void KeyIssuer::expect(const Address& client) {
  const auto now = Clock::now();
  std::erase_if(expectedUntil_, [now](const auto& entry) { return entry.second < now; });
  if (expectedUntil_.size() >= kMaxExpected) expectedUntil_.erase(expectedUntil_.begin());
  expectedUntil_[client] = now + kExpectedFor;
  const bool isOnlyBound = getOption(credential_, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
                           getOption(credential_, SOL_SOCKET, SO_ACCEPTCONN) == 0;
  if (isOnlyBound) listenBriefly();
}

bool KeyIssuer::isExpected(const std::optional<Address>& client) const {
  const auto found = client ? expectedUntil_.find(*client) : expectedUntil_.end();
  return found != expectedUntil_.end() && Clock::now() <= found->second;
}

void KeyIssuer::issue(int socket, const Address& client) {
  expectedUntil_.erase(client);
  const Grant grant{.key = PortKey::derive(secret_, unguessable<PortKey::Id>())};
  send(socket, &grant, sizeof grant, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// Anyone can announce another's address. Only its true owner can end the connection without a byte.
Screening KeyIssuer::screen(int socket) {
  using enum Screening;
  if (expectedUntil_.empty()) return kForProgram;
  const std::optional<Address> client = sdp::nameOf(socket, getpeername);
  if (!client || !isExpected(client)) return kForProgram;
  std::byte first{};
  const ssize_t size = recv(socket, &first, 1, MSG_PEEK | MSG_DONTWAIT);
  if (size != 0) return size < 0 && errno == EAGAIN ? kUndecided : kForProgram;
  issue(socket, *client);
  return kAnswered;
}

// On a second socket, since one that stops listening loses a port that the system chose. SO_REUSEPORT lets
// no other user in beside it.
void KeyIssuer::listenBriefly() {
  if (!listener_) {
    sockaddr_storage name{};
    auto* generic = reinterpret_cast<sockaddr*>(&name);
    socklen_t size = sizeof name;
    getsockname(credential_, generic, &size);
    listener_ = Descriptor(socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    const int fd = listener_.get();
    setOption(fd, IPPROTO_IPV6, IPV6_V6ONLY, getOption(credential_, IPPROTO_IPV6, IPV6_V6ONLY));
    setOption(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    setOption(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    setOption(credential_, SOL_SOCKET, SO_REUSEPORT, 1);
    const bool listens = bind(fd, generic, size) == 0 && ::listen(fd, SOMAXCONN) == 0;
    setOption(credential_, SOL_SOCKET, SO_REUSEPORT, 0);
    if (!listens || accepts_.start(fd) || expiry_.start(timer_.get())) return stopListening();
  }
  timerfd_settime(timer_.get(), 0, &kBriefly, nullptr);
}

void KeyIssuer::acceptBriefly() {
  const Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  // Out of descriptors, a socket that stays readable would spin the loop.
  if (!socket) return errno == EAGAIN ? void() : stopListening();
  const std::optional<Address> client = sdp::nameOf(socket.get(), getpeername);
  if (client && isExpected(client)) {
    if (expectedUntil_.size() == 1) stopListening();
    return issue(socket.get(), *client);
  }
  setOption(socket.get(), SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
}

void KeyIssuer::stopListening() {
  accepts_.stop();
  expiry_.stop();
  listener_ = {};
  timer_ = {};
  expectedUntil_.clear();
}

}  // namespace sdp::verbs
#endif
