#include "sim/world.h"

#include <cinttypes>
#include <cstdio>

namespace sdp::testing {

World::World(uint64_t seed, bool trace)
    : random(seed),
      troubles(chooseTroubles(random)),
      seed_(seed),
      trace_(trace),
      network_(random.next()),
      dialsLeft_(random.percent(2) ? 24 : random.pick({1, 1, 2, 4})) {
  const uint32_t firstSequence = random.pick({0U, 0U - random.below(60), (1U << 31) - random.below(60)});
  for (uint32_t count = random.between(1, 3); count > 0; count--) {
    Address address{.port = 7};
    address.ip[12] = 10;
    address.ip[15] = processes_.size() + 1;
    std::unique_ptr<MemoryFabric> fabric = network_.openFabric(address);
    outages_.addHost(address);
    if (troubles.resumes && random.percent(40)) {
      Address second = address;
      second.ip[13] = 1;
      fabric->addAddress(second);
      outages_.addHost(second);
    }
    processes_.emplace_back(*this, processes_.size(), chooseSettings(random, firstSequence),
                            std::move(fabric), address);
  }
  network_.conditions = chooseConditions(random, troubles);
  network_.tap = [this](const QueuePair& sender, Bytes message) { onMessage(sender, message); };
  budget.maxLargeSockets = random.pick({0, 1, 1000, 1000});
  if (troubles.squeezes && random.percent(50)) budget.memoryLimit = random.between(30'000, 300'000);
}

void World::fail(const char* promise) const {
  std::fflush(stdout);
  std::fprintf(stderr, "seed %" PRIu64 " broke: %s\n", seed_, promise);
  std::_Exit(1);
}

void World::trace(const std::string& line) const {
  if (trace_) std::printf("%10lld us  %s\n", static_cast<long long>(now_.count()), line.c_str());
}

void World::onMessage(const QueuePair& sender, Bytes message) {
  Message decoded;
  check(decodeMessage(message, decoded), "every message is well formed");
  const Header& header = decoded.header;
  digest_ = Random(digest_ ^ load<uint64_t>(message, 0)).next() ^ load<uint64_t>(message, 8);
  wraps_ += header.mseq == 0;
  emptyInARow_ = decoded.carriesStream() ? 0 : emptyInARow_ + 1;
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

void World::stepNetwork() {
  for (uint32_t steps = random.between(1, 6); steps > 0; steps--) network_.step();
}

Actor& World::addActor(Process& process) {
  Actor& actor = actors_.emplace_back(*this, process);
  actor.excused = outages_.any();
  return actor;
}

void World::dial() {
  Process& from = processes_[random.below(processes_.size())];
  const Process& to = processes_[random.below(processes_.size())];
  if (dialsLeft_ == 0 || !from.running()) return;
  dialsLeft_--;
  from.dial(addActor(from), {.options = {.peer = to.address, .tuning = kReadDepths},
                             .settings = from.settings,
                             .attemptTimeout = cmTimeout(random.pick({8, 12, 20})),
                             .retries = random.pick({0U, 3U, 15U})});
}

void World::kill(Process& process) {
  if (!process.stack) return;
  const Death death = random.pick({Death::kDisconnected, Death::kDisconnected, Death::kVanished});
  trace("process " + std::to_string(process.index) + " dies (" + std::to_string(static_cast<int>(death)) +
        ")");
  record(process.stack->counters());
  process.die(death);
  anyDied_ = true;
}

void World::cut() {
  trace(outages_.change());
  anyCut_ = true;
  for (Actor& actor : actors_) actor.excused |= !actor.outlivesPaths || troubles.failures;
}

// Skips to the next timer, and leaves what that begins to be disturbed.
void World::awaitDeadline() {
  settle();
  if (outageFor_ > std::chrono::seconds(30)) return;
  const Time before = now_;
  pass(random.pick<Time>(
      {Time::zero(), Time::zero(), std::chrono::milliseconds(200), std::chrono::milliseconds(4500)}));
  now_ = std::clamp(nextDeadline(), now_, now_ + std::chrono::seconds(1));
  silentFor_ += now_ - before;
  outageFor_ += now_ - before;
}

void World::misbehave() {
  if (troubles.cuts && random.percent(3)) return random.percent(45) ? cut() : awaitDeadline();
  const uint32_t choice = random.below(1000);
  Process& process = processes_[random.below(processes_.size())];
  if (choice < 380) return stepNetwork();
  if (choice < 700) return void(process.turn());
  if (choice < 750) return void(troubles.busyPrograms && process.runInBackground());
  // As a close does for all other connections, or a spin.
  if (choice < 780) return void(process.stack && process.fabric->poll());
  if (choice < 786) return troubles.busyPrograms ? block() : void();
  if (choice < 792) return troubles.silences ? fallSilent() : void();
  if (choice < 800) return lull();
  if (choice < 830 || actors_.empty()) return dial();
  Actor& actor = actors_[random.below(actors_.size())];
  if (choice < 900) return actor.produce();
  if (choice < 938) return void(now_ += Time(random.below(random.pick({20, 200, 2000}))));
  if (choice < 940) return troubles.exits && process.running() ? process.exit() : void();
  if (choice < 970) return troubles.stalls ? actor.stall() : void();
  if (choice < 980 && troubles.squeezes) {
    budget.memoryLimit = random.pick<uint64_t>({20'000, 60'000, 150'000, 1 << 30});
    budget.maxLargeSockets = random.pick({0, 1, 2, 1000});
  }
  if (choice >= 980 && choice < 986 && troubles.closes) actor.close();
  if (choice >= 986 && choice < 991 && troubles.aborts) actor.abort();
  if (choice >= 991 && choice < 994 && troubles.deaths) kill(process);
  if (choice >= 994 && troubles.longWaits)
    now_ += std::chrono::milliseconds(random.pick({250, 1500, 61'000}));
}

// Time stands still here, so no timer can cover for a lost wake-up.
void World::settle(bool (Process::*step)()) {
  for (uint32_t rounds = 0;; rounds++) {
    check(rounds < 200'000, "the loops come to rest");
    bool any = false;
    for (uint32_t steps = random.between(1, 16); steps > 0 && network_.step(); steps--) any = true;
    for (Process& process : processes_) any = (process.*step)() || any;
    if (!any) return;
  }
}

// Every program computes for a while, wherever it has got to.
void World::block() {
  settle(&Process::runInBackground);
  if (troubles.squeezes || anyCut_) return;
  for (const Actor& actor : actors_) actor.checkNothingWaitsForAProgram();
}

// Nothing happens for longer than any timeout. As in life, a stack runs only for its own deadlines, so the
// program's next call finds one that has not seen the clock for a long time.
void World::fallSilent() {
  const Time length = std::chrono::milliseconds(random.pick({450, 1000, 5000, 75'000, 250'000}));
  if (outages_.any()) outageFor_ += length;
  pass(length / 2);
  const uint64_t sends = network_.totals().sends;
  pass(length / 2);
  // A close that times out in the second half frees memory, which lets another stream grant credits.
  check(length / 2 < std::chrono::seconds(60) || troubles.failures || troubles.closes || troubles.exits ||
            anyCut_ || network_.totals().sends == sends,
        "a silence stays silent");
  silentFor_ += length;
  silences_++;
  count("silences");
  if (actors_.empty()) return;
  Actor& actor = actors_[random.below(actors_.size())];
  actor.produce();
  if (troubles.closes && random.percent(30)) actor.close();
  if (troubles.exits && random.percent(30) && actor.process.running()) actor.process.exit();
}

void World::pass(Time length) {
  const Time end = now_ + length;
  for (settle(); nextDeadline() <= end; settle()) now_ = std::max(now_, nextDeadline());
  now_ = end;
}

Time World::nextDeadline() const {
  Time next = kNever;
  for (const Process& process : processes_)
    next = process.stack ? std::min(next, process.stack->deadline()) : next;
  return next;
}

// Lets the wire fall silent with the stalls still on, perhaps for long enough that buffers shrink.
void World::lull() {
  pass(Time(random.pick({0, 301, 5001})));
  uint64_t mayBeLarge = 0;
  for (Process& process : processes_) mayBeLarge += process.stack ? process.stack->counters().connections : 0;
  for (const Actor& actor : actors_) {
    if (actor.connection() == nullptr) continue;
    const Connection::Info info = actor.connection()->info();
    mayBeLarge -= info.recvSize == kSmallPayload && info.recvCredits == kSmallBufferCount &&
                  info.bufferBytes == kSmallBufferCount * (kSmallPayload + kHeaderSize) &&
                  info.sendCredits > 1;
  }
  check(budget.largeSockets <= mayBeLarge, "a connection with small buffers holds no slot");
}

void World::finish() {
  misbehaving_ = false;
  Conditions& conditions = network_.conditions;
  conditions.failPercent = conditions.lostRequestPercent = 0;
  outages_.mendAll();
  size_t behaving = 0;
  for (uint32_t timers = 0;; timers++) {
    check(timers < 5000, "once trouble stops, every program finishes");
    do {
      while (behaving < actors_.size()) actors_[behaving++].stopMisbehaving();
      settle();
    } while (behaving < actors_.size());  // more were accepted
    checkRules();
    // Only a peer that is gone, or never was, may be waited for by the clock.
    for (const Actor& actor : actors_) {
      const bool asksAfterPeer = actor.connection() != nullptr && actor.connection()->info().paused &&
                                 actor.peer != nullptr && actor.peer->exit != Actor::Exit::kNone;
      check(anyDied_ || anyCut_ || (troubles.resumes && troubles.failures) || actor.peer == nullptr ||
                asksAfterPeer || actor.exit != Actor::Exit::kNone,
            "once trouble stops, every program finishes with no timer's help");
    }
    const Time next = nextDeadline();
    if (next == kNever) return;
    now_ = std::max(now_, next);
  }
}

void World::checkRules() {
  for (const Violation& violation : network_.violations()) fail(violation.what.c_str());
  size_t advertising = 0;
  for (const Actor& actor : actors_)
    advertising += actor.connection() != nullptr && actor.connection()->sendHalf().advertising();
  check(network_.counts().keys <= advertising, "memory is exposed only while it is advertised");
  check(network_.counts().bufferBytes <= budget.bytes, "every buffer is charged to the budget");
  // It may have been lowered below what was already in use. A stream that loses its path keeps its
  // unconfirmed bytes regardless.
  const uint64_t before = std::exchange(bytesAtLastCheck_, budget.bytes);
  const bool anyLeft =
      std::ranges::any_of(actors_, [](const Actor& actor) { return actor.exit != Actor::Exit::kNone; });
  const bool mayLosePaths =
      troubles.resumes && (anyCut_ || anyDied_ || anyLeft || troubles.failures || troubles.exits);
  check(mayLosePaths || budget.bytes <= std::max<uint64_t>(budget.memoryLimit, before), "memoryLimit holds");
  check(troubles.squeezes || budget.largeSockets <= budget.maxLargeSockets, "maxLargeSockets holds");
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
      {"RcvBufOffer", counters.sent[Mid::kRcvBufOffer]},
      {"growths", counters.resizesGranted},
      {"shrinks", counters.shrinks},
      {"refused resizes", counters.resizesRefused},
      {"connect retries", counters.connectRetries},
      {"backlog refusals", counters.backlogRefusals},
      {"AbortConn", counters.sent[Mid::kAbortConn]},
      {"moves", counters.movesToRdma},
      {"resume timeouts", counters.resumeTimeouts},
      {"accept timeouts", counters.acceptTimeouts}};
  for (const auto& [name, count] : seen) (*coverage_)[name] += count;
  check(counters.protocolErrors == 0, "an honest peer is never blamed");
}

uint64_t World::run(Coverage& coverage) {
  coverage_ = &coverage;
  dial();
  // Otherwise most cuts come before there is a stream to move.
  if (troubles.cuts && random.percent(70)) settle();
  checkRules();
  const uint32_t most = troubles.cuts ? random.pick({400, 1500, 2500}) : random.pick({60, 400, 1500});
  for (uint32_t steps = random.below(most); steps > 0; steps--) {
    misbehave();
    checkRules();
    if (!anyCut_) continue;
    for (Actor& actor : actors_) actor.notePause();
  }
  // If time has passed with work under way, a timeout may be fair.
  const bool undisturbed =
      !anyDied_ && now_ - silentFor_ < Settings{}.resetTimeout && outageFor_ < std::chrono::seconds(45);
  finish();

  // As on TCP, keep-alive gives up on an idle stream well before that.
  const bool outlastedProbes = outageFor_ >= std::chrono::seconds(10);
  for (const Actor& actor : actors_) actor.judge(undisturbed && !(outlastedProbes && actor.usesKeepAlive()));
  for (Process& process : processes_) {
    if (!process.stack) continue;
    check(process.stack->counters().connections == 0, "no connection lingers");
    record(process.stack->counters());
    process.exit();
  }
  check(budget.bytes + budget.largeSockets + budget.claimants + budget.slotWaiters == 0,
        "memory, slots and shares return to zero");
  check(network_.counts() == Counts{}, "buffers, keys and queue pairs return to zero");
  coverage["programs"] += actors_.size();
  coverage["deaths"] += anyDied_;
  coverage["sequence wraps"] += wraps_;
  coverage["failed calls"] += network_.totals().failedCalls;
  return digest_;
}

}  // namespace sdp::testing
