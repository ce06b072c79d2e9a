// In a process with threads, the call that outgrows the kernel's table of descriptors waits 10 to 20 ms for
// an RCU grace period. That would stall the program, and make a join miss its fallbackDelay.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "fabric/os/thread.h"

namespace sdp {

// Once `fd` is in the upper half of the table, another thread grows that. Callers must take turns.
inline void growDescriptorTableAhead(int fd) {
  static constinit rlim_t size = 128;
  if (static_cast<rlim_t>(fd) <= size / 2) return;
  size = 4 * std::bit_ceil(static_cast<rlim_t>(fd));
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto highest = static_cast<int>(std::min(size, limit.rlim_cur) - 1);
  // The kernel makes room for the new number before it finds that the old one is not open.
  std::ignore = startDetachedThread("sdp-net-grow", [highest] { dup3(-1, highest, 0); });
}

}  // namespace sdp
