#pragma once

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "sdp/stack.h"
#include "sim/join/fiber.h"
#include "sim/seeds.h"
#include "support/random.h"

namespace sdp::testing::joining {

inline constexpr uint64_t kAmpleMemory = 1 << 30;

// What all the parts of one run share.
struct Run {
  uint64_t seed;
  bool tracing;
  Coverage& coverage;
  Random random{seed};
  Time now{};
  uint64_t moves = 0;  // of bytes and messages, anywhere

  // The chances that a process is set aside at a call, and that shared memory is short when it is asked for.
  uint32_t preemptPercent = random.pick({0, 2, 10, 40});
  uint32_t shortagePercent = random.pick({0, 0, 0, 20});

  void check(bool holds, const char* what) const {
    if (holds) return;
    std::fprintf(stderr, "seed %" PRIu64 " broke: %s (replay it with `join`)\n", seed, what);
    std::_Exit(1);
  }
};

// One end's process. It runs on a fiber, so the other may act between any two of its calls. It may also be
// killed there. It then runs on to free its memory, but nothing that it does has any effect.
class Process {
 public:
  Process(Run& run, int index, std::function<void()> body)
      : run(run), index(index), fiber_(stacks[index], std::move(body)) {
    budget.memoryLimit =
        run.random.pick<uint64_t>({kAmpleMemory, kAmpleMemory, kAmpleMemory, 200'000, 40'000});
  }

  void resume() { fiber_.resume(); }
  bool finished() const { return fiber_.finished(); }
  void suspend() {
    if (!dead) fiber_.suspend();
  }
  // Comes before each call on the kernel or the queue pair.
  void mayBePreempted() {
    if (fiber_.running() && run.random.percent(run.preemptPercent)) suspend();
  }

  void check(bool holds, const char* what) const { run.check(holds || dead, what); }
  void trace(const char* what, int64_t first = 0, int64_t second = 0) const {
    if (run.tracing && !dead)
      std::printf("%*s%s %" PRId64 " %" PRId64 "\n", 50 * index, "", what, first, second);
  }
  void count(const char* what, bool happened = true) const {
    run.coverage[what] += happened && !dead ? 1 : 0;
    if (happened) trace(what);
  }

  Run& run;
  const int index;
  Budget budget;
  Stack stack{budget};
  bool dead = false;
  bool stopped = false;  // as by SIGSTOP

 private:
  static inline std::array<std::array<std::byte, 128 << 10>, 2> stacks;
  Fiber fiber_;
};

}  // namespace sdp::testing::joining
