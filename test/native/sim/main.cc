// The deterministic simulator: the shipping protocol core on the strict in-memory fabric, with a fake clock.
//
//   simulate FIRST COUNT    runs that many seeds
//   simulate SEED           replays one, and prints its messages
#include <cinttypes>
#include <cstdio>
#include <string>

#include "sim/world.h"
#include "support/require.h"

using namespace sdp::testing;

int main(int count, char** arguments) {
  require(count == 2 || count == 3, "the arguments are FIRST COUNT, or one SEED");
  const uint64_t first = std::stoull(arguments[1]);
  const uint64_t seeds = count == 3 ? std::stoull(arguments[2]) : 1;
  Coverage coverage;
  Coverage replayed;
  for (uint64_t seed = first; seed < first + seeds; seed++) {
    World world(seed, count == 2);
    const uint64_t digest = world.run(coverage);
    if (seed % 64 == 0) world.check(World(seed, false).run(replayed) == digest, "a seed replays exactly");
  }
  std::printf("%" PRIu64 " seeds from %" PRIu64 " ran clean:", seeds, first);
  for (const auto& [name, total] : coverage)
    std::printf(" %" PRIu64 " %s;", total, std::string(name).c_str());
  std::printf("\n");
  for (const auto& [name, total] : coverage) require(total > 0 || seeds < 2000, std::string(name).c_str());
}
