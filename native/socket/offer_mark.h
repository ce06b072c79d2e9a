// How a server learns, in one cheap call, whether a client waits for it to take up an offer of shared memory:
// that client sends its packets with an unusual hop limit. A segment size would do too, but shrinks TCP's
// buffers.
#pragma once

#include <netinet/in.h>

#include "fabric/address.h"
#include "fabric/os/socket_option.h"

namespace sdp::sockets {

// Systems start theirs at 64, 128 or 255.
inline constexpr int kOfferingHopLimit = 200;

// Before it connects.
inline void markAsOffering(int socket, const Address& destination) {
  if (destination.family == Family::kIpv4) {
    setOption(socket, IPPROTO_IP, IP_TTL, kOfferingHopLimit);
  } else {
    setOption(socket, IPPROTO_IPV6, IPV6_UNICAST_HOPS, kOfferingHopLimit);
  }
}

// Linux keeps the hop limit of the handshake's last packet in the accepted socket's option for multicast.
inline bool isMarkedAsOffering(int accepted) {
  constexpr int kUnset = 1;
  // Containers may have routers between them.
  constexpr int kMostHops = 8;
  int limit = getOption(accepted, IPPROTO_IP, IP_MULTICAST_TTL);
  if (limit == kUnset) limit = getOption(accepted, IPPROTO_IPV6, IPV6_MULTICAST_HOPS);
  return limit <= kOfferingHopLimit && limit >= kOfferingHopLimit - kMostHops;
}

}  // namespace sdp::sockets
