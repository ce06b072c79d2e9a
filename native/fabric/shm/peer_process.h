#pragma once

#include <compare>
#include <cstdint>

namespace sdp::shm {

// The kernel vouches for the first two. The third is the process's own random number, which tells apart those
// that look alike from another PID namespace.
struct PeerProcess {
  uint32_t uid = 0;
  int32_t pid = 0;
  uint64_t id = 0;

  auto operator<=>(const PeerProcess&) const = default;
};

}  // namespace sdp::shm
