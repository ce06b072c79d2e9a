#pragma once

#include <deque>
#include <map>

#include "sdp/acceptor.h"
#include "sim/actor.h"
#include "sim/plan.h"

namespace sdp::testing {

// What runs have exercised, so that a simulator which has stopped reaching something fails.
using Coverage = std::map<std::string_view, uint64_t>;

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
  // Pairs a newly connected actor with the one at the other end, if there is one yet.
  void introduce(Actor& actor);

  Random random;
  const Troubles troubles;

 private:
  struct Process final : Acceptor::Client {
    Process(World& world, size_t index, const Settings& settings);
    void onAccepted(Connection& connection) override;

    World& world;
    size_t index;
    Settings settings;
    Address address;
    std::unique_ptr<MemoryFabric> fabric;
    std::optional<Stack> stack;  // none once it has died
    std::optional<Acceptor> acceptor;
  };

  [[noreturn]] void fail(const char* promise) const;
  void onMessage(const QueuePair& sender, Bytes message);
  bool turn(Process& process);
  void dial();
  void kill(Process& process);
  void misbehave();
  void settle();
  void lull();
  void finish();
  void checkRules();
  void record(const Counters& counters);

  uint64_t seed_;
  bool trace_;
  Time now_{};
  Budget budget_;
  MemoryNetwork network_;
  std::deque<Actor> actors_;
  std::deque<Process> processes_;
  Coverage* coverage_ = nullptr;
  uint64_t digest_ = 0;
  uint32_t dialsLeft_;
  uint32_t emptyInARow_ = 0;
  uint32_t wraps_ = 0;
  bool misbehaving_ = true;
  bool anyDied_ = false;
};

}  // namespace sdp::testing
