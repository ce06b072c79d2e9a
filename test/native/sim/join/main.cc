// The simulator of joining and leaving: the shipping JoinedStream, on a fake TCP connection and a fake queue
// pair, between two processes that may be set aside or killed at any call.
//
//   simulate-join FIRST COUNT    runs that many seeds
//   simulate-join SEED           replays one, and prints its calls
#include "sim/join/program.h"

using namespace sdp;
using namespace sdp::testing;
using namespace sdp::testing::joining;
using namespace std::chrono_literals;

namespace {

constexpr int kMostTurnsToRest = 1'000'000;

class World {
 public:
  World(uint64_t seed, bool tracing, Coverage& coverage) : run_{seed, tracing, coverage} {
    first_.connect(second_);
    second_.connect(first_);
  }

  void play() {
    const uint32_t deathsInThousand = random_.pick({0, 0, 2, 10});
    for (uint32_t turns = random_.pick({30, 150, 600}) * (1 + run_.preemptPercent / 10); turns > 0; turns--) {
      Program& program = random_.percent(50) ? first_ : second_;
      for (uint32_t burst = random_.pick({1, 1, 1, 5}); burst > 0; burst--) program.resume(true);
      if (random_.percent(30)) program.kernel.deliver();
      if (random_.percent(10)) run_.now += random_.pick<Time>({100us, 1ms, 5ms, 5ms, 1100ms});
      if (random_.percent(program.process.stopped ? 10 : 1)) program.process.stopped ^= true;
      if (random_.below(1000) < deathsInThousand) program.kill();
      // The kernel may close a dead process's descriptors in any order.
      if (program.process.dead && random_.percent(50)) program.kernel.close();
      if (random_.percent(1)) comeToRest();
    }
    comeToRest();
    for (Program* program : both_) program->windDown();
    comeToRest();
    for (Program* program : both_) program->orderClose();
    comeToRest();
    for (Program* program : both_) program->exit();
  }

 private:
  // Lets all finish what they can. The clock moves only to timers that are near, such as a paced writer's.
  void comeToRest() {
    if (run_.tracing) std::puts("coming to rest");
    for (int turns = 0, idleTurns = 0;; turns++) {
      run_.check(turns < kMostTurnsToRest, "all comes to rest");
      const uint64_t moves = run_.moves;
      Time deadline = kNever;
      for (Program* program : both_) {
        if (program->process.dead) program->kernel.close();
        program->kernel.deliver();
        program->resume(false);
        if (!program->process.stopped && !program->process.dead)
          deadline = std::min(deadline, program->process.stack.deadline());
      }
      idleTurns = first_.idle() && second_.idle() && run_.moves == moves ? idleTurns + 1 : 0;
      if (idleTurns < 2) continue;
      if (deadline > run_.now + 5ms) break;
      run_.now = std::max(run_.now, deadline);
      idleTurns = 0;
    }
    for (Program* program : both_) program->checkAtRest();
  }

  Run run_;
  Random& random_ = run_.random;
  Program first_{run_, 0};
  Program second_{run_, 1};
  std::array<Program*, 2> both_{&first_, &second_};
};

}  // namespace

int main(int count, char** arguments) {
  runSeeds(count, arguments, "seeds of joining and leaving",
           [](uint64_t seed, bool tracing, Coverage& coverage) { World(seed, tracing, coverage).play(); });
}
