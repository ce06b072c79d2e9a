// Who is at the other end of a Unix socket, and whether to share memory with them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fabric/failure.h"
#include "fabric/os/descriptor.h"

namespace sdp {

struct PeerUser {
  uint32_t uid = 0;
  // A user namespace shows every user that it doesn't map as one "overflow" uid, which so identifies nobody.
  bool ambiguous = true;
  std::vector<gid_t> groups{};

  // The same user as this process, or one in `allowUsers`.
  bool isAllowed(const std::vector<uint32_t>& allowUsers) const;
  // What a client reports of a listener that is not allowed.
  Failure refusal() const;
  // Whether the permissions of a socket file, and of the folders above it, surely let this user connect.
  bool mayConnectTo(const std::string& path) const;
};

Failure identifyPeer(const Descriptor& socket, PeerUser& user);
bool isOwnUser(const Descriptor& socket);

}  // namespace sdp
