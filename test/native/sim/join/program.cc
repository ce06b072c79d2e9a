#include "sim/join/program.h"

#include "support/pattern.h"

namespace sdp::testing::joining {
namespace {

using Ready = join::JoinedStream::Ready;

constexpr uint32_t kMostFutileSteps = 40;
constexpr int kMostRounds = 100;

bool isReady(Ready stream, bool kernel) {
  return stream == Ready::kAsKernel ? kernel : stream == Ready::kYes;
}

}  // namespace

Program::Program(Run& run, int index) : process(run, index, [this] { live(); }) {}

void Program::connect(Program& peer) {
  peer_ = &peer;
  kernel.connect(peer.kernel);
  holder_.connect(peer.holder_);
}

void Program::resume(bool mayAct) {
  mayAct_ = mayAct;
  idle_ = process.dead || process.stopped;
  if (idle_) return;
  process.resume();
  holder_.publish();
}

void Program::live() {
  for (; !process.dead; process.suspend()) {
    const bool acts = mayAct_ && !gone_ && !holder_.isLeaving() && random_.percent(35);
    if (acts) act();
    const bool worked = acts || step();
    runStack();
    owing_ = holder_.owes();
    if (acts || std::exchange(movesSeen_, process.run.moves) != process.run.moves) futileSteps_ = 0;
    process.check(!worked || ++futileSteps_ < kMostFutileSteps, "no loop spins");
    idle_ = !worked;
  }
  holder_.dropStream();
  runStack();
}

void Program::runStack() {
  for (int round = 0; process.stack.run(process.run.now); round++)
    process.run.check(round < kMostRounds, "the stack falls quiet");
}

// Its two threads, in either order. A step that finds nothing to do is never preempted after its last look.
bool Program::step() {
  if (random_.percent(50) && holder_.serve()) return true;
  if (closeOrdered_ && !gone_) return close(), true;
  if (holder_.isLeaving() && peer_->process.stopped && random_.percent(20))
    return holder_.stopWaitingToLeave(), true;
  return (!gone_ && !busy_ && !holder_.isLeaving() && serveProgram()) || holder_.serve();
}

void Program::act() {
  const uint32_t choice = random_.below(100);
  // Leaving is hardest with bytes to hand back, and so is ending in the middle of that.
  if (holder_.hasDivertedUnread() && holder_.mayLeave() && random_.percent(leavePercent_ / 4)) {
    holder_.leave();
    return;
  }
  if (holder_.isHandingBack() && random_.percent(15)) return void(wantsShutDown_ = true);
  if (holder_.owes() && random_.percent(5)) return close();
  if (choice < 45) {
    if (!wantsShutDown_) toWrite_ += random_.between(1, largestWrite_);
    // A program may also write without having waited.
    writeWaits_ = writeWaits_ && random_.percent(50);
  } else if (choice < 50) {
    // A relay reads whenever there is news, whatever readiness() says.
    if (!readOver_) read();
  } else if (choice < 62) {
    paused_ = random_.percent(60);
  } else if (choice < 68) {
    busy_ = random_.percent(40);
  } else if (choice < 84) {
    if (holder_.mayJoin() && peer_->holder_.mayJoin() && !peer_->process.dead) holder_.dial();
  } else if (choice < 91) {
    if (holder_.mayLeave() && random_.percent(leavePercent_)) holder_.leave();
  } else if (choice < 93) {
    holder_.drain();
  } else if (choice < 97) {
    holder_.release();
  } else if (choice < 99) {
    wantsShutDown_ = true;
  } else {
    close();
  }
}

// Like the hooks, it asks for readiness() again only after news, its own calls, or an event of the kernel's.
bool Program::serveProgram() {
  if (random_.percent(50) && holder_.poll()) return true;
  const bool reads = !paused_ && !readOver_;
  const bool writes = toWrite_ > 0 && !writeFailed_;
  const auto mayRead = [&] { return reads && isReady(readiness_.read, kernel.readable()); };
  const auto mayWrite = [&] {
    return writes && (!writeWaits_ || isReady(readiness_.write, kernel.writable()));
  };
  const bool news = holder_.takeReadinessChanged() | std::exchange(reviewDue_, false);
  if (news || mayRead() || (writeWaits_ && mayWrite())) readiness_ = holder_.readiness();

  if (mayWrite() && (!mayRead() || random_.percent(50))) {
    write();
  } else if (mayRead()) {
    read();
  } else if (wantsShutDown_ && !writes && !std::exchange(shutDown_, true)) {
    process.trace("shuts down");
    inCall_ = true;
    holder_.shutDown();
    inCall_ = process.dead;
  } else {
    return holder_.poll() || news;
  }
  return true;
}

// Whether every byte of the peer's completed writes is at this end, on one path or the other.
bool Program::allHasArrived() const {
  return peer_->kernel.inFlight() == 0 && !peer_->owing_ && !peer_->closedOwing_ && !peer_->holder_.owes() &&
         !holder_.isHandingBack() && !peer_->holder_.isHandingBack();
}

void Program::read() {
  static std::array<std::array<std::byte, 65'536>, 2> buffers;
  const uint32_t size = random_.percent(50) ? largestRead_ : random_.between(1, largestRead_);
  const MutableBytes out = std::span(buffers[process.index]).first(size);
  const uint64_t arrived = allHasArrived() ? peer_->written_ : 0;
  inCall_ = reviewDue_ = true;
  const int64_t result = holder_.read(out);
  if (process.dead) return;
  inCall_ = false;
  process.trace("reads", size, result);
  if (result > 0) {
    process.check(
        read_ + result <= peer_->offered_ && matchesPattern(peer_->patternOffset(read_), out.first(result)),
        "what is read is a prefix of what was written");
    read_ += result;
  }
  process.check(result == size || read_ >= arrived, "a short read means that nothing more had arrived");
  onResult(result);
  readOver_ = result <= 0 && result != -EAGAIN;
  if (!readOver_) return;
  process.check(read_ >= mustRead_, "what has arrived outlives its writer");
  process.check(peer_->shutDown_ || peer_->gone_, "a stream ends only when its writer ends it");
  process.check(sawReset_ || read_ >= peer_->written_, "a short stream never ends in good order");
  process.check(sawReset_ || !expectsReset_, "a peer that goes with bytes unread resets the connection");
  process.check(result == 0 || !expectsEnd_, "a reset never overtakes a shutdown");
  process.count("orderly ends after a death", peer_->process.dead && !sawReset_ && read_ > 0);
}

void Program::write() {
  const Bytes bytes = pattern(patternOffset(written_), std::min<uint64_t>(toWrite_, 2 * largestWrite_));
  auto* start = const_cast<std::byte*>(bytes.data());
  const size_t split = random_.below(bytes.size() + 1);
  const std::array<iovec, 2> pieces{{{start, split}, {start + split, bytes.size() - split}}};
  Gather gather(pieces);
  offered_ = written_ + bytes.size();
  const int64_t result = holder_.write(gather);
  if (process.dead) return;
  process.trace("writes", std::ssize(bytes), result);
  process.check(result != 0, "a write takes something, or says why not");
  // The kernel alone knows nothing of what was lost on SDP, so a new holder may get one more write in.
  process.check(result < 0 || !writesMustFail_ || holder_.hasBegunToLeave(),
                "a writer learns that its reader has gone");
  offered_ = written_ += std::max<int64_t>(result, 0);
  toWrite_ -= std::max<int64_t>(result, 0);
  writeWaits_ = result != std::ssize(bytes);
  reviewDue_ = reviewDue_ || writeWaits_;
  writeFailed_ = result < 0 && result != -EAGAIN;
  onResult(result);
}

// TCP fails only if one end goes before it has read all that the other writes. So nothing else may lose a
// write.
void Program::onResult(int64_t result) {
  if (result > 0) process.run.moves++;
  if (result >= 0 || result == -EAGAIN) return;
  process.check(result == -ECONNRESET || result == -EPIPE, "an error is one of TCP's");
  process.check(peer_->gone_ && (peer_->read_ < written_ || peer_->diedOwing_),
                "no error without TCP's cause");
  sawReset_ = sawReset_ || result == -ECONNRESET;
  process.count("resets", result == -ECONNRESET);
}

void Program::onGone() {
  if (std::exchange(gone_, true)) return;
  peer_->writtenBeforePeerWent_ = peer_->offered_;
  if (peer_->allHasArrived()) peer_->mustRead_ = written_;
  peer_->expectsEnd_ = peer_->allHasArrived() && shutDown_ && !inCall_ && kernel.isPrompt();
  // After a leave, bytes that could not be resent are known to their reader alone.
  peer_->expectsReset_ = allHasArrived() && read_ < peer_->written_ && !inCall_ && !shutDown_ &&
                         !(process.dead && holder_.hasLeft());
}

void Program::close() {
  process.trace("closes");
  onGone();
  closedOwing_ = holder_.owes();
  holder_.close();
}

void Program::kill() {
  if (process.dead) return;
  process.trace("is killed");
  process.count("deaths during a leave", holder_.isHandingBack());
  diedOwing_ = owing_ || holder_.owes();
  process.dead = true;
  onGone();
  holder_.onKilled();
  process.resume();
}

void Program::windDown() {
  paused_ = busy_ = process.stopped = false;
  wantsShutDown_ = true;
}

void Program::checkAtRest() {
  if (process.dead || process.stopped || peer_->process.stopped) return;
  process.check(!holder_.isLeaving() && !holder_.isHandingBack(),
                "a leave needs nothing of the peer's program");
  if (gone_ || busy_) return;
  writesMustFail_ = peer_->kernel.isClosed() && (expectsReset_ || written_ > writtenBeforePeerWent_);
  if (toWrite_ > 0 && !writeFailed_) {
    process.count("writers at rest");
    process.check(!kernel.writable(), "a writer gets the kernel's room");
  }
  if (paused_ || readOver_) return;
  process.check(read_ >= peer_->written_, "a reader is woken for all that was written");
  process.check(!peer_->shutDown_ && !peer_->gone_, "a reader is woken for the end");
}

void Program::exit() {
  process.check(holder_.mayLeave() && process.stack.counters().connections == 0, "a closed stream goes");
  process.check(process.stack.counters().protocolErrors == 0, "an honest peer is never blamed");
  process.count("writes that overflow", process.stack.counters().overflowBytes > 0);
  process.dead = true;
  if (!process.finished()) process.resume();
  const Budget& budget = process.budget;
  process.run.check(budget.bytes + budget.largeSockets + budget.claimants == 0, "all memory comes back");
}

}  // namespace sdp::testing::joining
