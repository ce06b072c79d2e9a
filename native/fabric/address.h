#pragma once

#include <array>
#include <compare>
#include <cstdint>

namespace sdp {

enum class Family : uint8_t { kIpv4 = 4, kIpv6 = 6 };

// An IP address and port. IPv4 takes the last four bytes after twelve zeros, as in SDP's Hello.
// An IPv4-mapped IPv6 address is always held as plain IPv4.
struct Address {
  Family family = Family::kIpv4;
  std::array<uint8_t, 16> ip{};
  uint16_t port = 0;
  uint32_t scope = 0;  // the interface of a link-local IPv6 address

  auto operator<=>(const Address&) const = default;

  Address withPort(uint16_t other) const { return {family, ip, other, scope}; }
  bool sameHost(const Address& other) const { return family == other.family && ip == other.ip; }
  bool isWildcard() const { return ip == decltype(ip){}; }
  bool isLoopback() const { return family == Family::kIpv4 ? ip[12] == 127 : ip == loopback(family).ip; }

  static Address loopback(Family family) {
    Address address{.family = family};
    if (family == Family::kIpv4) address.ip[12] = 127;
    address.ip[15] = 1;
    return address;
  }
};

}  // namespace sdp
