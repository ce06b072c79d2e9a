#include "fabric/os/socket_address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "fabric/os/descriptor.h"

namespace sdp {
namespace {

constexpr size_t kIpv4Offset = 12;

Address unmapped(Address address) {
  constexpr std::array<uint8_t, kIpv4Offset> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), address.ip.begin())) {
    address.family = Family::kIpv4;
    std::fill_n(address.ip.begin(), kIpv4Offset, 0);
  }
  return address;
}

using Clock = std::chrono::steady_clock;

}  // namespace

std::vector<Address> interfaceAddresses() {
  std::vector<Address> addresses;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (auto address = fromSockaddr(entry->ifa_addr)) addresses.push_back(*address);
  }
  freeifaddrs(list);
  return addresses;
}

sockaddr_storage toSockaddr(const Address& address) {
  sockaddr_storage storage{};
  if (address.family == Family::kIpv4) {
    sockaddr_in v4{};
    v4.sin_family = AF_INET;
    v4.sin_port = htons(address.port);
    std::memcpy(&v4.sin_addr, &address.ip[kIpv4Offset], sizeof v4.sin_addr);
    std::memcpy(&storage, &v4, sizeof v4);
  } else {
    sockaddr_in6 v6{};
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(address.port);
    v6.sin6_scope_id = address.scope;
    std::memcpy(&v6.sin6_addr, address.ip.data(), sizeof v6.sin6_addr);
    std::memcpy(&storage, &v6, sizeof v6);
  }
  return storage;
}

std::optional<Address> fromSockaddr(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET) {
    sockaddr_in v4;
    std::memcpy(&v4, address, sizeof v4);
    Address result{.port = ntohs(v4.sin_port)};
    std::memcpy(&result.ip[kIpv4Offset], &v4.sin_addr, sizeof v4.sin_addr);
    return result;
  }
  if (address->sa_family != AF_INET6) return std::nullopt;
  sockaddr_in6 v6;
  std::memcpy(&v6, address, sizeof v6);
  Address result{.family = Family::kIpv6, .port = ntohs(v6.sin6_port)};
  std::memcpy(result.ip.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
  if (IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr)) result.scope = v6.sin6_scope_id;
  return unmapped(result);
}

std::optional<Address> parseAddress(const std::string& ip, uint16_t port) {
  Address address{.port = port};
  if (inet_pton(AF_INET, ip.c_str(), &address.ip[kIpv4Offset]) == 1) return address;
  const size_t zone = ip.find('%');
  address.family = Family::kIpv6;
  if (inet_pton(AF_INET6, ip.substr(0, zone).c_str(), address.ip.data()) != 1) return std::nullopt;
  if (zone != std::string::npos) address.scope = if_nametoindex(&ip[zone + 1]);
  return unmapped(address);
}

std::string formatIp(const Address& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (address.family == Family::kIpv4) {
    return inet_ntop(AF_INET, &address.ip[kIpv4Offset], text.data(), text.size());
  }
  std::string ip = inet_ntop(AF_INET6, address.ip.data(), text.data(), text.size());
  if (address.scope != 0 && if_indextoname(address.scope, text.data()) != nullptr) {
    ip.append("%").append(text.data());
  }
  return ip;
}

bool isLocalAddress(const Address& address) {
  if (address.isLoopback()) return true;
  // Asking the kernel costs more than a whole connection.
  thread_local std::vector<Address> known;
  thread_local Clock::time_point expiry;
  if (const auto now = Clock::now(); now >= expiry) {
    known = interfaceAddresses();
    expiry = now + std::chrono::seconds(1);
  }
  return std::ranges::any_of(
      known, [&](const Address& own) { return own.sameHost(address) && own.scope == address.scope; });
}

int openTcpSocket(Family family) {
  return socket(family == Family::kIpv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool bindTo(int socket, const Address& address) {
  const sockaddr_storage name = toSockaddr(address);
  return bind(socket, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
}

bool connectTo(int socket, const Address& address) {
  const sockaddr_storage name = toSockaddr(address);
  return connect(socket, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
}

std::optional<Address> nameOf(int socket, decltype(getsockname)* ask) {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  auto* generic = reinterpret_cast<sockaddr*>(&name);
  return ask(socket, generic, &size) == 0 ? fromSockaddr(generic) : std::nullopt;
}

// Connecting a datagram socket picks a route, and sends nothing.
std::optional<Address> routedSource(const Address& destination) {
  const Descriptor probe(socket(toSockaddr(destination).ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return probe && connectTo(probe.get(), destination) ? nameOf(probe.get()) : std::nullopt;
}

}  // namespace sdp
