// Loopback connections, which the connection manager can't make: it finds no device for 127.0.0.1 or ::1.
#pragma once

#include <optional>

#include "fabric/verbs/request_data.h"

namespace sdp::verbs {

// They run from one of the host's RDMA addresses to itself. The request names the addresses meant, so that
// the right listener gets it and both ends report what TCP would. A source of zeros stands for the real one.
struct Loopback {
  Address source;
  Address destination;

  // Nothing unless `options` dial a loopback or wildcard address.
  static std::optional<Loopback> of(const DialOptions& options);
  // Takes the addresses out of a request, if it has them and truly comes from this host.
  static std::optional<Loopback> takeFrom(CmEvent& request);
  void writeTo(RequestData& request) const;
  // Replaces the device's addresses with the loopback ones that were dialled. The ports stay.
  void restoreAddresses(Address& dialler, Address& acceptor) const;
};

// The best of this host's RDMA addresses to carry a loopback connection. An iWARP one is the last resort.
std::optional<Address> findDeviceAddress(rdma_event_channel* channel, Family family);

}  // namespace sdp::verbs
