// Addresses as the kernel and people write them.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "fabric/address.h"

namespace sdp {

sockaddr_storage toSockaddr(const Address& address);
std::optional<Address> fromSockaddr(const sockaddr* address);

// `ip` is a literal, perhaps with a %zone.
std::optional<Address> parseAddress(const std::string& ip, uint16_t port);
std::string formatIp(const Address& address);

// Whether this network namespace has the address. The answer may be up to a second old.
bool isLocalAddress(const Address& address);

}  // namespace sdp
