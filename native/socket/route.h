// The choice of transport for a connect.
#pragma once

#include "socket/announcement.h"

namespace sdp::sockets {

enum class Route : uint8_t {
  kShm,
  kLateShm,   // to a listener that is not worth waiting for
  kRdma,      // which joins on the TCP connection
  kDirect,    // RDMA with no TCP connection
  kWhenBusy,  // none for now, since that destination's connections have been short
};

struct Dial {
  Place place{};
  Route route{};
  bool needsSdp = false;
  bool mapsIpv4 = false;  // its socket is an IPv6 one
};

// Gives why SDP is not worth trying. `allowed` has shm or RDMA. It needs the process's lock.
Failure findRoute(Process& process, const Profile& profile, Transports allowed, const Place& place,
                  Route& route);

}  // namespace sdp::sockets
