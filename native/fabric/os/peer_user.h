// Who is at the other end of a Unix socket, and whether to share memory with them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fabric/failure.h"
#include "fabric/os/descriptor.h"

namespace sdp {

// In `allowUsers`, whoever the kernel let connect. No user has this id.
inline constexpr uint32_t kAnyUser = UINT32_MAX;

struct PeerUser {
  uint32_t uid = 0;
  int32_t pid = 0;  // 0 if it is in another PID namespace
  // A user namespace shows every user that it doesn't map as one "overflow" uid, which so identifies nobody.
  bool ambiguous = true;

  // The same user as this process, or one in `allowUsers`.
  bool isAllowed(const std::vector<uint32_t>& allowUsers) const;
  // What to report of a peer that is not allowed.
  Failure refusal() const;
};

Failure identifyPeer(const Descriptor& socket, PeerUser& user);
bool isOwnUser(const Descriptor& socket);

}  // namespace sdp
