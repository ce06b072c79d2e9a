#include "fabric/shm/rendezvous.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/shm/layout.h"

namespace sdp::shm {
namespace {

constexpr const char* kBothFamilies = "*";

std::string nameFor(const std::string& host, uint16_t port) {
  return "sdp-net/" + host + ":" + std::to_string(port);
}

struct AbstractAddress {
  explicit AbstractAddress(const std::string& name) {
    address.sun_family = AF_UNIX;
    size = offsetof(sockaddr_un, sun_path) + 1 + name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{};
  socklen_t size;
};

// A Greeting and the room for exactly one descriptor.
struct Envelope {
  Envelope() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  Greeting greeting;
  iovec part{&greeting, sizeof greeting};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

std::string listenerName(const ListenOptions& options) {
  const Address& local = options.local;
  const bool dualStack = local.isWildcard() && local.family == Family::kIpv6 && !options.ipv6Only;
  return nameFor(dualStack ? kBothFamilies : formatIp(local), local.port);
}

std::array<std::string, 3> namesCovering(const Address& destination) {
  const uint16_t port = destination.port;
  return {nameFor(formatIp(destination), port), nameFor(kBothFamilies, port),
          nameFor(destination.family == Family::kIpv4 ? "0.0.0.0" : "::", port)};
}

Descriptor openUnixSocket() {
  return Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Failure listenOn(const Descriptor& socket, const std::string& name, uint32_t backlog) {
  const AbstractAddress address(name);
  if (bind(socket.get(), address.get(), address.size) != 0) return systemFailure("bind");
  if (listen(socket.get(), static_cast<int>(backlog)) != 0) return systemFailure("listen");
  return {};
}

int connectTo(const Descriptor& socket, const std::string& name) {
  const AbstractAddress address(name);
  return connect(socket.get(), address.get(), address.size) == 0 ? 0 : errno;
}

uint32_t peerUser(const Descriptor& socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  const bool known = getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0;
  return known ? credentials.uid : kUnknownUser;
}

bool isAllowed(uint32_t user, const std::vector<uint32_t>& allowUsers) {
  if (user == kUnknownUser) return false;
  return user == geteuid() || std::ranges::find(allowUsers, user) != allowUsers.end();
}

Failure sendGreeting(const Descriptor& socket, int memory) {
  Envelope envelope;
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_len = CMSG_LEN(sizeof memory);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &memory, sizeof memory);
  return sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL) < 0 ? systemFailure("sendmsg") : Failure{};
}

Greeted receiveGreeting(const Descriptor& socket, Descriptor& memory) {
  Envelope envelope;
  const ssize_t size = recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (size < 0) return errno == EAGAIN || errno == EINTR ? Greeted::kNotYet : Greeted::kNever;
  // The kernel closes any descriptors beyond the one that there is room for.
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int))) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    memory = Descriptor(fd);
  }
  return memory && size == sizeof(Greeting) && envelope.greeting == Greeting{} ? Greeted::kYes
                                                                               : Greeted::kNever;
}

}  // namespace sdp::shm
