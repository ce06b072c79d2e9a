#pragma once

#include "support/memory_fabric.h"
#include "support/require.h"

namespace sdp::testing {

// A peer's lies about its buffers can make anyone break three of the fabric's rules, but no other.
inline void requireOnlyProvokedViolations(const MemoryNetwork& network) {
  for (const Violation& violation : network.violations()) {
    const Rule rule = violation.rule;
    require(rule == Rule::kNoReceivePosted || rule == Rule::kShortBuffer || rule == Rule::kBadRead,
            violation.what.c_str());
  }
}

}  // namespace sdp::testing
