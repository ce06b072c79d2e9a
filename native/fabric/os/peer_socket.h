// Asks the kernel which socket is the other end of a connection within this network namespace.
#pragma once

#include <chrono>
#include <optional>

#include "fabric/address.h"
#include "fabric/failure.h"
#include "fabric/os/descriptor.h"

namespace sdp {

struct Endpoints {
  Address local;
  Address remote;

  auto operator<=>(const Endpoints&) const = default;
};

// Nothing for a Unix socket, or one that is not connected.
std::optional<Endpoints> endpointsOf(int socket);
// 0 on failure.
uint64_t inodeOf(int socket);

struct PeerSocket {
  uint64_t inode = 0;  // 0 if there is none here: the peer is elsewhere, behind NAT, unaccepted or closed
  uint32_t owner = 0;
};

class PeerSocketFinder {
 public:
  // Fails if the kernel won't say.
  Failure find(int socket, const std::optional<Endpoints>& endpoints, PeerSocket& peer);

 private:
  bool openNetlink();
  Failure askForTcp(const Endpoints& endpoints, PeerSocket& peer);
  Failure askForUnix(int socket, PeerSocket& peer);
  Failure searchProc(const Endpoints& endpoints, PeerSocket& peer);

  Descriptor netlink_;
  std::chrono::steady_clock::time_point procPaidUntil_;
  bool tcpDiagMissing_ = false;
  bool tcpDiagWorks_ = false;
};

}  // namespace sdp
