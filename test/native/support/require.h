#pragma once

#include <cstdio>
#include <cstdlib>

namespace sdp::testing {

// For the programs that run without doctest. It aborts, which is what a fuzzer takes for a finding.
inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", what);
  std::abort();
}

}  // namespace sdp::testing
