#include "sim/process.h"

#include <utility>

#include "sim/world.h"

namespace sdp::testing {

Process::Process(World& world, size_t index, const Settings& settings, std::unique_ptr<MemoryFabric> opened,
                 const Address& address)
    : index(index),
      settings(settings),
      address(address),
      fabric(std::move(opened)),
      stack(std::in_place, world.budget),
      world_(world) {
  if (world.troubles.resumes) {
    const auto seed = std::bit_cast<Secret>(std::array{world.random.next(), world.random.next()});
    stack->setRegistry(registry_.emplace(*stack, *fabric, seed));
  }
  acceptor_.emplace(*stack, settings, std::chrono::seconds(4), static_cast<Acceptor::Client&>(*this))
      .listen(*fabric, {.local = address, .backlog = world.random.pick({1U, 16U}), .tuning = kReadDepths});
}

bool Process::round() {
  const bool heard = fabric->poll();
  const bool worked = stack->run(world_.now());
  world_.check(stack->deadline() > world_.now(), "no timer stays due, which would spin the loop");
  return heard || worked;
}

bool Process::turn() {
  if (!running()) return runInBackground();
  busy_ = false;
  bool worked = round();
  while (!accepted_.empty()) {
    Connection& connection = *accepted_.front();
    accepted_.pop_front();
    actors_.emplace_back(&world_.addActor(*this))->onOpen(connection, false);
  }
  const size_t first = world_.random.below(actors_.size());
  for (size_t i = 0; i < actors_.size(); i++) {
    if (!actors_[(first + i) % actors_.size()]->runIfReady()) continue;
    worked = true;
    // The callback has taken so long that the loop polls again first.
    if (world_.misbehaving() && world_.random.percent(10)) break;
  }
  return worked;
}

bool Process::runInBackground() {
  if (!stack) return false;
  if (!std::exchange(busy_, true)) std::ranges::for_each(actors_, &Actor::onProgramBusy);
  if (!round()) return false;
  world_.count("background rounds");
  return true;
}

void Process::maybeRunInBackground() {
  if (!world_.misbehaving() || !world_.troubles.busyPrograms || !world_.random.percent(10)) return;
  world_.stepNetwork();
  world_.random.percent(50) ? round() : runInBackground();
}

void Process::onAccepted(Connection& connection) {
  connection.setOwner(*this);
  accepted_.push_back(&connection);
}

void Process::dial(Actor& actor, const Dialer::Plan& plan) {
  actors_.push_back(&actor);
  actor.dial(plan);
}

void Process::exit() {
  exited_ = true;
  std::ranges::for_each(actors_, &Actor::onExit);
  acceptor_.reset();
  for (Connection* connection : std::exchange(accepted_, {})) connection->abort();
}

void Process::die(Death death) {
  fabric->die(death);
  std::ranges::for_each(actors_, &Actor::onDeath);
  acceptor_.reset();
  stack.reset();
  registry_.reset();
}

}  // namespace sdp::testing
