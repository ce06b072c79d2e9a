#pragma once

#include <deque>
#include <optional>

#include "sdp/acceptor.h"
#include "sdp/dialer.h"
#include "sdp/resume/registry.h"
#include "support/memory_fabric.h"

namespace sdp::testing {

class Actor;
class World;

// One simulated process with direct streams: the shipping stack, a listener, and the actors that use them.
// The seed chooses when its program runs, and when only its background thread does.
class Process final : private Acceptor::Client, private Connection::Owner {
 public:
  Process(World& world, size_t index, const Settings& settings, std::unique_ptr<MemoryFabric> fabric,
          const Address& address);

  // Whether its program still runs. One that has exited goes on sending, and one that has died does nothing.
  bool running() const { return stack && !exited_; }
  // Whether the program is too busy to read soon, so that unread bytes must leave the receive buffers.
  bool busy() const { return busy_; }

  // Each says whether there was anything to do.
  bool turn();
  bool runInBackground();
  // Lets the background thread in, perhaps. For any point between two of the program's calls.
  void maybeRunInBackground();

  void dial(Actor& actor, const Dialer::Plan& plan);
  void exit();
  void die(Death death);

  const size_t index;
  const Settings settings;
  const Address address;
  const std::unique_ptr<MemoryFabric> fabric;

 private:
  std::optional<resume::Registry> registry_;  // must outlive the stack

 public:
  std::optional<Stack> stack;

 private:
  void onAccepted(Connection& connection) override;
  size_t unclaimed() const override { return accepted_.size(); }
  void onActivity(Connection&) override {}
  bool round();

  World& world_;
  std::optional<Acceptor> acceptor_;
  std::deque<Connection*> accepted_;
  std::vector<Actor*> actors_;
  bool busy_ = false;
  bool exited_ = false;
};

}  // namespace sdp::testing
