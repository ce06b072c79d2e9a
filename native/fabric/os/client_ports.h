// Servers tell their clients apart by address and port, so an SDP client needs a port that the kernel will
// give to no TCP client. docs/internals/wire.md has the rules.
#pragma once

#include <array>
#include <cerrno>
#include <list>
#include <memory>

#include "fabric/address.h"
#include "fabric/failure.h"
#include "fabric/os/descriptor.h"
#include "fabric/os/random_id.h"

namespace sdp {

// One fabric's ephemeral ports. Each is reserved by a TCP socket that is bound, and never listens or
// connects.
class ClientPorts {
  struct Reservation {
    Descriptor socket;
    Family family;
    uint16_t port;
    bool idleAtLastTrim = false;
  };
  using Reservations = std::list<Reservation>;

 public:
  // One connection's use of a port. The ClientPorts must outlive it.
  class Lease {
   public:
    Lease(ClientPorts& owner, Reservations::iterator reservation)
        : owner_(owner), reservation_(reservation) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    uint16_t port() const { return reservation_->port; }
    // Once a server has seen the port, it stays reserved for a while after the lease, as in TCP's TIME-WAIT.
    void markSeenByServer() { seenByServer_ = true; }

   private:
    ClientPorts& owner_;
    Reservations::iterator reservation_;
    bool seenByServer_ = false;
  };

  // A port that nothing else on this host has. Null if ports or descriptors have run short.
  std::unique_ptr<Lease> reserve(const Address& server);
  // For a shortage: the next port outside the ephemeral range, which TCP gives only to a socket that names
  // it. It is not reserved, so the caller checks it against its other connections. 0 if there are none.
  uint16_t nextOutsideEphemeralRange();

  bool needsTrim() const { return exhausted_ || !idle_[0].empty() || !idle_[1].empty(); }
  // Frees the ports that have been idle since the last call.
  void trim();

 private:
  Reservations& idle(Family family) { return idle_[family == Family::kIpv4 ? 0 : 1]; }
  void readLimits();
  bool bindAnother(Family family);

  Reservations inUse_;
  std::array<Reservations, 2> idle_;  // by family, the oldest first
  size_t maxIdle_ = 0;
  uint16_t firstEphemeral_ = 32768;
  uint16_t lastEphemeral_ = 60999;
  uint32_t nextOutside_ = unguessable<uint16_t>();  // so that processes start far apart
  bool limitsRead_ = false;
  bool exhausted_ = false;  // a search of the whole range is slow, so it isn't repeated until trim()
};

inline Failure noClientPort() { return {Cause::kSystem, EADDRNOTAVAIL, "no local port is free"}; }
inline Failure localPortTaken() {
  return {Cause::kSystem, EADDRNOTAVAIL, "another connection has that local port"};
}

// For a client that names its own port: takes this pair of addresses in the kernel's table of TCP
// connections, for as long as `claim` is open, and sends nothing. Fails with EADDRNOTAVAIL if a connection
// has them already. Where the kernel can't do this, it succeeds with no claim.
Failure claimAddressPair(const Address& local, const Address& peer, Descriptor& claim);

}  // namespace sdp
