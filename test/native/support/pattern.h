#pragma once

#include <cstring>
#include <vector>

#include "fabric/fabric.h"
#include "support/random.h"

namespace sdp::testing {

// A prime, so that no whole number of buffers lost or repeated lines the stream up again.
inline constexpr size_t kPatternPeriod = 1'048'583;

// Part of an endless stream of noise. `size` <= kPatternPeriod.
inline Bytes pattern(uint64_t offset, size_t size) {
  static const std::vector<std::byte> twoPeriods = [] {
    std::vector<std::byte> bytes(2 * kPatternPeriod);
    Random random(0);
    for (size_t i = 0; i < kPatternPeriod; i += sizeof(uint64_t)) {
      const uint64_t word = random.next();
      std::memcpy(&bytes[i], &word, sizeof word);
    }
    std::memcpy(&bytes[kPatternPeriod], bytes.data(), kPatternPeriod);
    return bytes;
  }();
  return Bytes(twoPeriods).subspan(offset % kPatternPeriod, size);
}

inline bool matchesPattern(uint64_t offset, Bytes bytes) {
  return std::memcmp(pattern(offset, bytes.size()).data(), bytes.data(), bytes.size()) == 0;
}

}  // namespace sdp::testing
