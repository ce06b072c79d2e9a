// The simulator of streams between hosts: the shipping FramedStream, on a fake TCP connection and the
// in-memory fabric, either of which may fail at any time.
//
//   simulate-framed FIRST COUNT    runs that many seeds
//   simulate-framed SEED           replays one, and prints its calls
#include "sim/framed/program.h"

using namespace sdp;
using namespace sdp::testing;
using namespace sdp::testing::framing;

namespace {

constexpr int kNetworkColumn = 2;
constexpr uint32_t kMostSteps = 2'000'000;
// Longer than any timeout of the stream's.
constexpr Time kTimeToRest = 150s;

// One way across the network, on which packets move unless it is waiting.
struct Link {
  Time longestDelay;
  Time waitsUntil{};
};

class World {
 public:
  World(uint64_t seed, bool tracing, Coverage& coverage) : run_{seed, tracing, coverage}, network_(seed) {
    network_.conditions = {.delayed = true,
                           .sendQueue = random_.pick<uint32_t>({4, 128, 128}),
                           .pollBatch = random_.pick<uint32_t>({1, 4, 64}),
                           .signalEvery = random_.pick<uint32_t>({1, 16}),
                           .shortRoomPercent = random_.pick<uint32_t>({0, 0, 10})};
    if (troublePercent_ > 0 && random_.percent(20))
      network_.conditions.failPercent = network_.conditions.lostRequestPercent = 3;
    if (tracing) network_.tap = [this](const QueuePair& sender, Bytes bytes) { traceMessage(sender, bytes); };
    first_.connect(second_);
    second_.connect(first_);
    for (Program* program : both_) {
      program->tcp.beforeCall = [this, program] {
        while (random_.percent(racePercent_)) movePacket(random_.below(links_.size()));
        if (random_.below(2000) < suddenTrouble_) makeTrouble();
        program->onSystemCall();
      };
    }
  }

  void play() {
    while (first_.hasActionsLeft() || second_.hasActionsLeft()) {
      runFor(Time(random_.below(longestCalm_.count())));
      longestCalm_ += longestCalm_ / 16;
      if (random_.percent(troublePercent_)) makeTrouble();
    }
    runFor(Time(random_.below(longestCalm_.count())));
    run_.trace(kNetworkColumn, "winding down");
    suddenTrouble_ = network_.conditions.failPercent = network_.conditions.lostRequestPercent = 0;
    for (Program* program : both_) program->windDown();
    if (troublePercent_ > 0 && random_.percent(50))
      random_.percent(50) ? restOnTcpAlone() : restOnRdmaAlone();
    mendRdma();
    tcpDownUntil_ = {};
    rest();
    for (Program* program : both_) program->checkIdle(troublePercent_ > 0);
    for (Program* program : both_) program->writeToIdleStream();
    for (int times = 0; times < 2; times++) {
      for (Program* program : both_) program->writeToClosedPeer();
      rest();
    }
    for (Program* program : both_) random_.percent(70) ? program->shutDown() : program->close();
    rest();
    for (Program* program : both_) program->close();
    rest();
    for (Program* program : both_) program->checkNothingLeft();
  }

 private:
  enum class Outage : uint8_t { kNone, kStalled, kLosingAcks, kCut };

  void traceMessage(const QueuePair& sender, Bytes bytes) const {
    Message message;
    if (!decodeMessage(bytes, message)) return;
    run_.trace(sender.localAddress().sameHost(addressOf(0)) ? 0 : 1, "  SDP message, size or offset",
               static_cast<int>(message.header.mid),
               static_cast<int64_t>(message.payloadSize() + message.extension.offset));
  }

  void makeTrouble() {
    const Time length = random_.pick<Time>({2ms, 50ms, 150ms, 700ms, 3s, 20s});
    const uint32_t host = random_.below(2);
    switch (run_.trace(kNetworkColumn, "trouble of kind, for ms", random_.below(8), length / 1ms)) {
      case 0: tcpDownUntil_ = run_.now + length; break;
      case 1: both_[host]->stoppedUntil = run_.now + std::min<Time>(length, 3s); break;
      case 2: breakPaths(); break;
      case 3: beginOutage(Outage::kLosingAcks, length); break;
      case 4: beginOutage(Outage::kCut, length); break;
      case 5:
        if (random_.percent(70)) break;
        both_[host]->killSoon();
        // The peer then finds the last bytes and the reset together.
        if (random_.percent(50)) both_[1 - host]->stoppedUntil = run_.now + std::min<Time>(length, 3s);
        break;
      default: beginOutage(Outage::kStalled, length);
    }
  }

  void breakPaths() {
    const Address host = addressOf(static_cast<int>(random_.below(2)));
    network_.breakPairs([&](const Address& local, const Address&) { return local.sameHost(host); },
                        ETIMEDOUT);
  }

  // An adapter goes on trying for a while, and only then fails the queue pairs that have work.
  void beginOutage(Outage outage, Time length) {
    mendRdma();
    outage_ = outage;
    outageEndsAt_ = length == kNever ? kNever : run_.now + length;
    adapterGivesUpAt_ = outage == Outage::kCut ? kNever : run_.now + random_.pick<Time>({500ms, 4s, 15s});
    network_.conditions.losesAcks = outage == Outage::kLosingAcks;
    if (outage != Outage::kLosingAcks) network_.cut(addressOf(0));
  }

  void mendRdma() {
    if (outage_ != Outage::kNone) run_.trace(kNetworkColumn, "RDMA is mended");
    outage_ = Outage::kNone;
    outageEndsAt_ = adapterGivesUpAt_ = kNever;
    network_.conditions.losesAcks = false;
    network_.mend(addressOf(0));
  }

  void restOnTcpAlone() {
    run_.trace(kNetworkColumn, "TCP alone");
    beginOutage(Outage::kStalled, kNever);
    tcpDownUntil_ = {};
    rest();
  }

  void restOnRdmaAlone() {
    run_.trace(kNetworkColumn, "RDMA alone");
    mendRdma();
    tcpDownUntil_ = kNever;
    runFor(50s);
    for (Program* program : both_) program->checkDeliveryWithoutTcp();
  }

  void rest() {
    runFor(kTimeToRest);
    run_.trace(kNetworkColumn, "at rest");
    for (Program* program : both_) program->checkDelivery();
  }

  // The first two links are TCP's directions.
  bool movePacket(size_t index) {
    Link& link = links_[index];
    if (run_.now < link.waitsUntil) return false;
    const bool moved = index < 2 ? run_.now >= tcpDownUntil_ && both_[index]->tcp.transmit()
                                 : outage_ != Outage::kStalled && network_.step();
    if (moved && random_.percent(30))
      link.waitsUntil = run_.now + Time(random_.below(link.longestDelay.count()));
    return moved;
  }

  bool step() {
    const size_t parts = links_.size() + both_.size();
    if (random_.percent(switchPercent_)) part_ = random_.below(parts);
    for (size_t tried = 0; tried < parts; tried++, part_ = (part_ + 1) % parts) {
      if (part_ < links_.size() ? movePacket(part_) : both_[part_ - links_.size()]->turn()) return true;
    }
    return false;
  }

  // The clock moves only while all sleep, so a loop that spins or a wake-up that is lost always shows.
  void runFor(Time length) {
    for (const Time end = run_.now + length; run_.now < end;) {
      while (step()) run_.check(++steps_ < kMostSteps, "all comes to rest");
      if (!network_.violations().empty()) run_.check(false, network_.violations()[0].what.c_str());
      Time next = std::min({end, first_.wakesAt(), second_.wakesAt(), outageEndsAt_, adapterGivesUpAt_});
      for (const Time time :
           {tcpDownUntil_, links_[0].waitsUntil, links_[1].waitsUntil, links_[2].waitsUntil}) {
        if (time > run_.now) next = std::min(next, time);
      }
      run_.now = std::max(run_.now, next);
      if (run_.now >= outageEndsAt_) mendRdma();
      if (run_.now < adapterGivesUpAt_) continue;
      run_.trace(kNetworkColumn, "the adapters give up");
      beginOutage(Outage::kCut, outageEndsAt_ == kNever ? kNever : outageEndsAt_ - run_.now);
    }
  }

  Link randomLink() { return {random_.pick<Time>({1us, 100us, 100us, 3ms})}; }

  Run run_;
  Random& random_ = run_.random;
  MemoryNetwork network_;
  Program first_{run_, 0, network_};
  Program second_{run_, 1, network_};
  std::array<Program*, 2> both_{&first_, &second_};
  std::array<Link, 3> links_{randomLink(), randomLink(), randomLink()};
  uint32_t racePercent_ = random_.pick({0, 10, 50});
  uint32_t switchPercent_ = random_.pick({20, 100});
  uint32_t troublePercent_ = random_.pick({0, 5, 20, 50});
  uint32_t suddenTrouble_ = random_.percent(50) ? troublePercent_ : 0;  // in 2,000 system calls
  Time longestCalm_ = random_.pick<Time>({300us, 3ms, 20ms, 200ms, 2s});
  Outage outage_ = Outage::kNone;
  Time outageEndsAt_ = kNever;
  Time adapterGivesUpAt_ = kNever;
  Time tcpDownUntil_{};
  size_t part_ = 0;
  uint32_t steps_ = 0;
};

}  // namespace

int main(int count, char** arguments) {
  runSeeds(count, arguments, "seeds between hosts",
           [](uint64_t seed, bool tracing, Coverage& coverage) { World(seed, tracing, coverage).play(); });
}
