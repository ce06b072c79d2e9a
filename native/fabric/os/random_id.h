// Values that no other process can guess.
#pragma once

#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>

namespace sdp {

// Node itself doesn't start without the kernel's random numbers.
template <typename Value>
Value unguessable() {
  Value value{};
  while (getrandom(&value, sizeof value, 0) != sizeof value) {
    if (errno != EINTR) std::abort();
  }
  return value;
}

// Never 0.
inline uint64_t randomId() { return unguessable<uint64_t>() | 1; }

}  // namespace sdp
