#pragma once

#include <atomic>
#include <cstdint>
#include <type_traits>

#include "fabric/budget.h"
#include "sdp/settings.h"
#include "socket/options.h"

namespace sdp::sockets {

// The limits of the whole process, which its main thread sets.
struct Limits {
  Budget budget;  // whose limit on memory is lower than the option while the program is short of it
  std::atomic<uint64_t> memoryLimit{uint64_t{1} << 30};
  std::atomic<uint32_t> maxBacklog{0};
  std::atomic<Time> exitLinger{};

  void set(const Options& options) {
    budget.memoryLimit = memoryLimit = options.memoryLimit;
    budget.maxLargeSockets = options.maxLargeSockets;
    maxBacklog = static_cast<uint32_t>(options.maxBacklog);
    exitLinger = std::chrono::milliseconds(options.exitLinger);
  }
};

// Threads may still use it while the process exits.
static_assert(std::is_trivially_destructible_v<Limits>);

inline Limits& limits() {
  static constinit Limits instance;
  return instance;
}

}  // namespace sdp::sockets
