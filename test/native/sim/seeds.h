// The command line and the report that all the simulators have.
#pragma once

#include <cinttypes>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>

#include "support/require.h"

namespace sdp::testing {

// What runs have exercised, so that a simulator which has stopped reaching something fails.
using Coverage = std::map<std::string_view, uint64_t>;

// Calls `play(seed, tracing, coverage)` for each seed. `kind` is what the report calls them.
void runSeeds(int count, char** arguments, const char* kind, auto play) {
  require(count == 2 || count == 3, "the arguments are FIRST COUNT, or one SEED");
  const uint64_t first = std::stoull(arguments[1]);
  const uint64_t seeds = count == 3 ? std::stoull(arguments[2]) : 1;
  // A broken check ends the process without flushing.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Coverage coverage;
  for (uint64_t seed = first; seed < first + seeds; seed++) play(seed, count == 2, coverage);
  std::printf("%" PRIu64 " %s from %" PRIu64 " ran clean:", seeds, kind, first);
  for (const auto& [name, total] : coverage)
    std::printf(" %" PRIu64 " %s;", total, std::string(name).c_str());
  std::printf("\n");
  for (const auto& [name, total] : coverage) require(total > 0 || seeds < 2000, std::string(name).c_str());
}

}  // namespace sdp::testing
