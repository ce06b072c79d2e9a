#include "sim/process.h"

#include <utility>

#include "sim/world.h"

namespace sdp::testing {
namespace {

using engine::Transport;

constexpr Time kAcceptTimeout = std::chrono::seconds(4);
constexpr size_t kStageSize = 64 << 10;

}  // namespace

Process::Process(World& world, size_t index, const Settings& settings, std::unique_ptr<MemoryFabric> opened,
                 std::unique_ptr<MemoryStandby> tcp, const Address& address)
    : index(index),
      settings(settings),
      address(address),
      fabric(opened.get()),
      engine(std::in_place, world.budget),
      world_(world),
      stage_(std::make_unique_for_overwrite<std::byte[]>(kStageSize)) {
  engine->attach(Transport::kRdma, std::move(opened));
  if (world.troubles.resumes) {
    standby = tcp.get();
    engine->enableResume(std::move(tcp),
                         std::bit_cast<Secret>(std::array{world.random.next(), world.random.next()}));
  }
  engine->stage().attach({stage_.get(), kStageSize}, staged_);
  Failure failure;
  const ListenOptions options{
      .local = address, .backlog = world.random.pick({1U, 16U}), .tuning = kReadDepths};
  engine->listen(Transport::kRdma, options, settings, kAcceptTimeout, failure);
}

bool Process::turn() {
  if (!running()) return standIn();
  flushStage();
  const bool hadEvents = engine->sockets().mayHaveEvents();
  const bool worked = engine->round(world_.now()).worked;
  world_.check(engine->deadline() > world_.now(), "no timer stays due, which would spin the loop");
  while (const std::optional<engine::Event> event = engine->sockets().nextEvent()) {
    dispatch(*event);
    // The callback takes long, or the time for deliveries is up.
    if (world_.misbehaving() && world_.random.percent(10)) break;
    flushStage();
  }
  return worked || hadEvents;
}

bool Process::standInFor(Absence absence) {
  if (!engine || !engine->standIn(world_.now(), absence)) return false;
  world_.count("stand-ins");
  return true;
}

void Process::maybeStandIn() {
  if (!world_.misbehaving() || !world_.troubles.busyPrograms || !world_.random.percent(10)) return;
  world_.stepNetwork();
  standInFor(world_.random.pick({Absence::kShort, Absence::kLong}));
}

void Process::dispatch(const engine::Event& event) {
  if (event.type != engine::EventType::kAccepted) return actors_.at(event.id)->onEvent(event);
  const auto id = static_cast<uint32_t>(event.value);
  Actor& actor = world_.addActor(*this);
  actors_[id] = &actor;
  actor.stream = static_cast<engine::Stream*>(engine->sockets().find(id));
  actor.onOpen(false);
}

void Process::dial(Actor& actor, Dialer::Plan plan) {
  Failure failure;
  actor.stream = engine->dial(Transport::kRdma, plan, failure);
  if (actor.stream == nullptr) return actor.onEvent({0, engine::EventType::kDialFailed, 0, &failure});
  actors_[actor.stream->id()] = &actor;
}

void Process::close(Actor& actor, engine::Socket::Close how) {
  flushStage();
  engine::Stream& stream = *std::exchange(actor.stream, nullptr);
  const uint32_t id = stream.id();
  engine->close(stream, how);
  engine->sockets().remove(id);
  actors_.erase(id);
}

void Process::exit() {
  for (const auto& [id, actor] : std::exchange(actors_, {})) actor->onExit();
  engine->closeAll();
  batch_ = nullptr;
  exited_ = true;
}

void Process::die(Death death) {
  fabric->die(death);
  if (standby != nullptr) standby->die(death);
  for (const auto& [id, actor] : std::exchange(actors_, {})) actor->onDeath();
  engine.reset();
  batch_ = nullptr;
}

int64_t Process::stage(engine::Stream& stream, Bytes bytes) {
  if (batch_ != &stream || staged_ + bytes.size() > kStageSize) flushStage();
  std::ranges::copy(bytes, &stage_[staged_]);
  const auto size = static_cast<int64_t>(bytes.size());
  if (batch_ != nullptr) {
    staged_ += size;
    return size;
  }
  const int64_t taken = engine->stage().write(stream, size);
  if (taken == size && world_.random.percent(50) && engine->stage().beginBatch(stream, kStageSize))
    batch_ = &stream;
  return taken;
}

void Process::flushStage() {
  if (std::exchange(batch_, nullptr) != nullptr) engine->stage().endBatch(staged_);
  staged_ = 0;
}

}  // namespace sdp::testing
