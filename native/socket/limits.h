#pragma once

#include <atomic>
#include <cstdint>
#include <type_traits>

#include "sdp/budget.h"

namespace sdp::sockets {

// The limits of the whole process.
struct Limits {
  Budget budget;
  std::atomic<uint32_t> maxBacklog{1024};
};

// Threads may still use it while the process exits.
static_assert(std::is_trivially_destructible_v<Limits>);

inline Limits& limits() {
  static constinit Limits instance;
  return instance;
}

}  // namespace sdp::sockets
