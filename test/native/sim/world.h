#pragma once

#include <deque>

#include "sim/actor.h"
#include "sim/outages.h"
#include "sim/plan.h"
#include "sim/seeds.h"

namespace sdp::testing {

// One run: a few processes with one budget, first in trouble and then left in peace to finish.
class World {
 public:
  static constexpr Time kKeepAlive = std::chrono::seconds(100);

  World(uint64_t seed, bool trace);

  // Returns a digest of every message on the wire.
  uint64_t run(Coverage& coverage);

  // Prints the seed and exits, unless `holds`.
  void check(bool holds, const char* promise) const {
    if (!holds) fail(promise);
  }
  bool misbehaving() const { return misbehaving_; }
  Time now() const { return now_; }
  uint32_t silences() const { return silences_; }
  // Prints a line among the messages of a replay.
  void trace(const std::string& line) const;
  void count(std::string_view what) { ++(*coverage_)[what]; }
  void stepNetwork();
  Actor& addActor(Process& process);
  // Pairs a newly connected actor with the one at the other end, if there is one yet.
  void introduce(Actor& actor);

  Random random;
  const Troubles troubles;
  Budget budget;

 private:
  [[noreturn]] void fail(const char* promise) const;
  void onMessage(const QueuePair& sender, Bytes message);
  void dial();
  void kill(Process& process);
  void cut();
  void awaitDeadline();
  void misbehave();
  void settle(bool (Process::*step)() = &Process::turn);
  void pass(Time length);
  void block();
  void fallSilent();
  void lull();
  void finish();
  Time nextDeadline() const;
  void checkRules();
  void record(const Counters& counters);

  uint64_t seed_;
  bool trace_;
  Time now_{};
  Time silentFor_{};
  Time outageFor_{};
  MemoryNetwork network_;
  Outages outages_{random, network_};
  std::deque<Actor> actors_;
  std::deque<Process> processes_;
  Coverage* coverage_ = nullptr;
  uint64_t digest_ = 0;
  uint64_t bytesAtLastCheck_ = 0;
  uint32_t dialsLeft_;
  uint32_t emptyInARow_ = 0;
  uint32_t wraps_ = 0;
  uint32_t silences_ = 0;
  bool misbehaving_ = true;
  bool anyDied_ = false;
  bool anyCut_ = false;
};

}  // namespace sdp::testing
