#include "sim/world.h"

#include <cinttypes>
#include <cstdio>

namespace sdp::testing {
namespace {

constexpr Tuning kReads{.responderResources = kDeviceMaximum, .initiatorDepth = kDeviceMaximum};
constexpr Time kAcceptTimeout = std::chrono::seconds(4);

}  // namespace

World::Process::Process(World& world, size_t index, const Settings& settings)
    : world(world), index(index), settings(settings), address{.port = 7} {
  address.ip[12] = 10;
  address.ip[15] = index + 1;
  fabric = world.network_.openFabric(address);
  acceptor.emplace(stack.emplace(world.budget_), settings, kAcceptTimeout, *this);
  acceptor->listen(*fabric, {.local = address, .backlog = world.random.pick({1U, 16U}), .tuning = kReads});
}

void World::Process::onAccepted(Connection& connection) {
  world.actors_.emplace_back(world, index, settings).onConnected(connection);
}

World::World(uint64_t seed, bool trace)
    : random(seed),
      troubles(chooseTroubles(random)),
      seed_(seed),
      trace_(trace),
      network_(random.next()),
      dialsLeft_(random.percent(2) ? 24 : random.pick({1, 1, 2, 4})) {
  const uint32_t firstSequence = random.pick({0U, 0U - random.below(60), (1U << 31) - random.below(60)});
  for (uint32_t count = random.between(1, 3); count > 0; count--) {
    processes_.emplace_back(*this, processes_.size(), chooseSettings(random, firstSequence));
  }
  network_.conditions = chooseConditions(random, troubles);
  network_.tap = [this](const QueuePair& sender, Bytes message) { onMessage(sender, message); };
  budget_.maxLargeSockets = random.pick({0, 1, 1000, 1000});
}

void World::fail(const char* promise) const {
  std::fflush(stdout);
  std::fprintf(stderr, "seed %" PRIu64 " broke: %s\n", seed_, promise);
  std::_Exit(1);
}

void World::onMessage(const QueuePair& sender, Bytes message) {
  Message decoded;
  check(decodeMessage(message, decoded), "every message is well formed");
  const Header& header = decoded.header;
  digest_ = Random(digest_ ^ load<uint64_t>(message, 0)).next() ^ load<uint64_t>(message, 8);
  wraps_ += header.mseq == 0;
  emptyInARow_ = message.size() > payloadOffset(header.mid) ? 0 : emptyInARow_ + 1;
  check(emptyInARow_ < 20'000, "control messages never answer each other for ever");
  if (!trace_) return;
  std::printf("%10lld us  %5u > %5u  mid %02x bufs %2u len %5u mseq %u ack %u size %u\n",
              static_cast<long long>(now_.count()), sender.localAddress().port, sender.peerAddress().port,
              static_cast<unsigned>(header.mid), header.bufs, header.length, header.mseq, header.mseqAck,
              decoded.extension.size);
}

void World::introduce(Actor& actor) {
  for (Actor& other : actors_) {
    if (&other == &actor || other.clientPort != actor.clientPort) continue;
    check(other.peer == nullptr, "a connection has two ends");
    other.peer = &actor;
    actor.peer = &other;
  }
}

bool World::turn(Process& process) {
  if (!process.stack) return false;
  process.stack->setTime(now_);
  const bool polled = process.fabric->poll();
  const bool ran = process.stack->run();
  check(process.stack->deadline() > now_, "no timer stays due, which would spin the loop");
  return polled || ran;
}

void World::dial() {
  Process& from = processes_[random.below(processes_.size())];
  const Process& to = processes_[random.below(processes_.size())];
  if (dialsLeft_ == 0 || !from.stack) return;
  dialsLeft_--;
  Actor& actor = actors_.emplace_back(*this, from.index, from.settings);
  from.stack->setTime(now_);
  const Dialer::Plan plan{.options = {.peer = to.address, .tuning = kReads},
                          .settings = from.settings,
                          .attemptTimeout = cmTimeout(random.pick({8, 12, 20})),
                          .retries = random.pick({0U, 3U, 15U})};
  actor.dialer = &from.stack->create<Dialer>(*from.fabric, plan, actor);
}

void World::kill(Process& process) {
  if (!process.stack) return;
  const Death death =
      random.pick({Death::kWithWill, Death::kWithWill, Death::kWithoutWill, Death::kVanished});
  if (trace_) std::printf("process %zu dies (%d)\n", process.index, static_cast<int>(death));
  process.fabric->die(death);
  for (Actor& actor : actors_) {
    if (actor.process == process.index) actor.die();
  }
  record(process.stack->counters());
  process.acceptor.reset();
  process.stack.reset();
  anyDied_ = true;
}

void World::misbehave() {
  const uint32_t choice = random.below(1000);
  Process& process = processes_[random.below(processes_.size())];
  if (choice < 400) {
    for (uint32_t steps = random.between(1, 6); steps > 0; steps--) network_.step();
    return;
  }
  if (choice < 720) return void(turn(process));
  // A program may be called, by another connection's handler, before its own connection has had its turn.
  if (choice < 792) return void(process.fabric->poll());
  if (choice < 800) return lull();
  if (choice < 830 || actors_.empty()) return dial();
  Actor& actor = actors_[random.below(actors_.size())];
  if (choice < 900) return actor.produce();
  if (choice < 940) return void(now_ += Time(random.below(random.pick({20, 200, 2000}))));
  if (choice < 970) return troubles.stalls ? actor.stall() : void();
  if (choice < 980 && troubles.squeezes) {
    budget_.memoryLimit = random.pick<uint64_t>({20'000, 60'000, 150'000, 1 << 30});
    budget_.maxLargeSockets = random.pick({0, 1, 2, 1000});
  }
  if (choice >= 980 && choice < 986 && troubles.closes) actor.close();
  if (choice >= 986 && choice < 991 && troubles.aborts) actor.abort();
  if (choice >= 991 && choice < 994 && troubles.deaths) kill(process);
  if (choice >= 994 && troubles.longWaits)
    now_ += std::chrono::milliseconds(random.pick({250, 1500, 61'000}));
}

// Time stands still here, so no timer can cover for a lost wake-up.
void World::settle() {
  for (uint32_t rounds = 0;; rounds++) {
    check(rounds < 200'000, "the loops come to rest");
    bool any = false;
    for (uint32_t steps = random.between(1, 16); steps > 0 && network_.step(); steps--) any = true;
    for (Process& process : processes_) any = turn(process) || any;
    if (!any) return;
  }
}

// Lets the wire fall silent with the stalls still on, perhaps for long enough that buffers shrink.
void World::lull() {
  settle();
  now_ += Time(random.pick({0, 301, 5001}));
  settle();
  uint64_t mayBeLarge = 0;
  for (Process& process : processes_) mayBeLarge += process.stack ? process.stack->counters().connections : 0;
  for (const Actor& actor : actors_) {
    if (actor.connection == nullptr) continue;
    const Connection::Info info = actor.connection->info();
    mayBeLarge -= info.recvSize == kSmallPayload && info.recvCredits == kSmallBufferCount &&
                  info.bufferBytes == kSmallBufferCount * (kSmallPayload + kHeaderSize) &&
                  info.sendCredits > 1;
  }
  check(budget_.largeSockets <= mayBeLarge, "a connection with small buffers holds no slot");
}

void World::finish() {
  misbehaving_ = false;
  Conditions& conditions = network_.conditions;
  conditions.failPercent = conditions.lostRequestPercent = 0;
  size_t behaving = 0;
  for (uint32_t timers = 0;; timers++) {
    check(timers < 2000, "once trouble stops, every program finishes");
    do {
      while (behaving < actors_.size()) actors_[behaving++].stopMisbehaving();
      settle();
    } while (behaving < actors_.size());  // more were accepted
    checkRules();
    // Only a peer that is gone, or never was, may be waited for by the clock.
    for (const Actor& actor : actors_) {
      check(anyDied_ || actor.peer == nullptr || actor.exit != Actor::Exit::kNone,
            "once trouble stops, every program finishes with no timer's help");
    }
    Time next = kNever;
    for (const Process& process : processes_)
      next = process.stack ? std::min(next, process.stack->deadline()) : next;
    if (next == kNever) return;
    now_ = std::max(now_, next);
  }
}

void World::checkRules() {
  for (const Violation& violation : network_.violations()) fail(violation.what.c_str());
  size_t lending = 0;
  for (const Actor& actor : actors_) lending += actor.connection != nullptr && actor.connection->lending();
  check(network_.counts().keys <= lending, "memory is exposed only while it is lent");
  check(network_.counts().bufferBytes <= budget_.bytes, "every buffer is charged to the budget");
  check(troubles.squeezes || budget_.largeSockets <= budget_.maxLargeSockets, "maxLargeSockets holds");
}

void World::record(const Counters& counters) {
  const std::initializer_list<Coverage::value_type> seen{
      {"Data", counters.sent[Mid::kData]},
      {"credit updates", counters.sent.creditUpdates},
      {"DisConn", counters.sent[Mid::kDisConn]},
      {"SrcAvail", counters.sent[Mid::kSrcAvail]},
      {"SrcAvailCancel", counters.sent[Mid::kSrcAvailCancel]},
      {"RdmaRdCompl", counters.sent[Mid::kRdmaRdCompl]},
      {"SendSm", counters.sent[Mid::kSendSm]},
      {"growths", counters.resizesGranted},
      {"shrinks", counters.shrinks},
      {"refused resizes", counters.resizesRefused},
      {"connect retries", counters.connectRetries},
      {"backlog refusals", counters.backlogRefusals},
      {"accept timeouts", counters.acceptTimeouts}};
  for (const auto& [name, count] : seen) (*coverage_)[name] += count;
  check(counters.protocolErrors == 0, "an honest peer is never blamed");
}

uint64_t World::run(Coverage& coverage) {
  coverage_ = &coverage;
  dial();
  for (uint32_t steps = random.below(random.pick({60, 400, 1500})); steps > 0; steps--) {
    misbehave();
    checkRules();
  }
  // After a long enough wait, a timeout may be fair.
  const bool undisturbed = !anyDied_ && now_ < Settings{}.resetTimeout;
  finish();

  for (const Actor& actor : actors_) actor.judge(actor.peer, undisturbed);
  for (Process& process : processes_) {
    if (!process.stack) continue;
    check(process.stack->counters().connections == 0, "no connection lingers");
    record(process.stack->counters());
    process.acceptor.reset();
  }
  check(budget_.bytes == 0 && budget_.largeSockets == 0, "memory and slots return to zero");
  check(network_.counts() == Counts{}, "buffers, keys and queue pairs return to zero");
  coverage["programs"] += actors_.size();
  coverage["deaths"] += anyDied_;
  coverage["sequence wraps"] += wraps_;
  coverage["failed calls"] += network_.totals().failedCalls;
  return digest_;
}

}  // namespace sdp::testing
