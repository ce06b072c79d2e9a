// A number that no other process can guess.
#pragma once

#include <cstdint>
#include <random>

namespace sdp {

// Never 0.
inline uint64_t randomId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

}  // namespace sdp
