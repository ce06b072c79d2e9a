#pragma once

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "sdp/settings.h"
#include "sim/seeds.h"
#include "support/random.h"

namespace sdp::testing::framing {

using namespace std::chrono_literals;

// What all the parts of one run share.
struct Run {
  uint64_t seed;
  bool tracing;
  Coverage& coverage;
  Random random{seed};
  Time now = 1s;
  uint64_t moves = 0;  // of bytes and messages, anywhere

  void check(bool holds, const char* what) const {
    if (holds) return;
    std::fprintf(stderr, "seed %" PRIu64 " broke: %s (replay it with `framed`)\n", seed, what);
    std::abort();
  }
  // Each host has a column, and the network has the third.
  int64_t trace(int column, const char* what, int64_t first = 0, int64_t second = 0) const {
    if (tracing) {
      std::printf("%10.6f %*s%s %" PRId64 " %" PRId64 "\n", std::chrono::duration<double>(now).count(),
                  36 * column, "", what, first, second);
    }
    return first;
  }
  void count(const char* what, bool happened = true) const { coverage[what] += happened ? 1 : 0; }
};

}  // namespace sdp::testing::framing
