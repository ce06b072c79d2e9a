// Addresses as the kernel and people write them.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>

#include "fabric/address.h"

namespace sdp {

sockaddr_storage toSockaddr(const Address& address);
std::optional<Address> fromSockaddr(const sockaddr* address);

// The system calls, for an Address. Each fails with errno set.
int openTcpSocket(Family family);
bool bindTo(int socket, const Address& address);
bool connectTo(int socket, const Address& address);
// The socket's own address, or with getpeername its peer's.
std::optional<Address> nameOf(int socket, decltype(getsockname)* ask = getsockname);

// `ip` is a literal, perhaps with a %zone.
std::optional<Address> parseAddress(const std::string& ip, uint16_t port);
std::string formatIp(const Address& address);

// Whether this network namespace has the address. The answer may be up to a second old.
bool isLocalAddress(const Address& address);
std::vector<Address> interfaceAddresses();

// Whether it can mean the same in another network namespace, as a loopback or link-local address can't.
inline bool isRoutable(const Address& address) { return !address.isLoopback() && address.scope == 0; }
// The address from which TCP would connect to `destination`. Nothing, with errno set, if there is no route.
std::optional<Address> routedSource(const Address& destination);

}  // namespace sdp
