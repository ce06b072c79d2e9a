#pragma once

#include <map>
#include <optional>

#include "engine/engine.h"
#include "support/memory_standby.h"

namespace sdp::testing {

class Actor;
class World;

// One simulated program thread: the shipping engine, and the actors that its events go to. The seed chooses
// when its loop runs, when the background thread stands in, and where a delivery of events breaks off.
class Process {
 public:
  Process(World& world, size_t index, const Settings& settings, std::unique_ptr<MemoryFabric> fabric,
          std::unique_ptr<MemoryStandby> standby, const Address& address);

  // Whether its program still runs. One that has exited goes on sending, and one that has died does nothing.
  bool running() const { return engine && !exited_; }

  // Each says whether there was anything to do.
  bool turn();
  bool standIn() { return standInFor(Absence::kLong); }
  // Lets the background thread in, perhaps. For any point between two calls into the engine.
  void maybeStandIn();

  void dial(Actor& actor, Dialer::Plan plan);
  void close(Actor& actor, engine::Socket::Close how);
  void exit();
  void die(Death death);

  // Writes by way of the stage, as lib/stream/writer.ts does. Returns the count taken, or a negative errno.
  int64_t stage(engine::Stream& stream, Bytes bytes);
  // The end of a tick.
  void flushStage();
  bool batching(const engine::Stream* stream) const { return batch_ != nullptr && batch_ == stream; }

  const size_t index;
  const Settings settings;
  const Address address;
  MemoryFabric* fabric;
  MemoryStandby* standby = nullptr;
  std::optional<engine::Engine> engine;

 private:
  using Absence = engine::Engine::Absence;

  bool standInFor(Absence absence);
  void dispatch(const engine::Event& event);

  World& world_;
  std::map<uint32_t, Actor*> actors_;
  std::unique_ptr<std::byte[]> stage_;
  engine::Stream* batch_ = nullptr;
  uint32_t staged_ = 0;
  bool exited_ = false;
};

}  // namespace sdp::testing
