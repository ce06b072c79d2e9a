// The deterministic simulator: the shipping protocol core on the strict in-memory fabric, with a fake clock.
//
//   simulate FIRST COUNT    runs that many seeds
//   simulate SEED           replays one, and prints its messages
#include <cinttypes>
#include "sim/world.h"

using namespace sdp::testing;

int main(int count, char** arguments) {
  Coverage replayed;
  runSeeds(count, arguments, "seeds", [&](uint64_t seed, bool tracing, Coverage& coverage) {
    World world(seed, tracing);
    const uint64_t digest = world.run(coverage);
    if (seed % 64 == 0) world.check(World(seed, false).run(replayed) == digest, "a seed replays exactly");
  });
}
