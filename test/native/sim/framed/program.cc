#include "sim/framed/program.h"

#include "support/pattern.h"

namespace sdp::testing::framing {
namespace {

constexpr uint32_t kMostIdleTurns = 200;
constexpr uint64_t kAmpleMemory = 1 << 30;
constexpr Time kExitLinger = 1s;

Settings randomSettings(Random& random) {
  return {.recvWindow = random.pick<uint32_t>({4096, 64 << 10}),
          .rcvbufScale = random.pick<uint32_t>({1, 4, 64}),
          .maxRecvSize = random.pick<uint32_t>({kSmallPayload, 16 << 10, 64 << 10}),
          .zeroCopyThreshold = random.pick<uint32_t>({0, 0, 3000}),
          .readSize = random.pick<uint32_t>({8 << 10, 256 << 10})};
}

// The two directions differ, so that bytes which are handed back can't pass for the peer's.
uint64_t placeInPattern(int host, uint64_t offset) { return offset + (host == 0 ? 0 : 500'000); }

}  // namespace

Program::Program(Run& run, int host, MemoryNetwork& network)
    : tcp(run, host),
      run_(run),
      host_(host),
      fabric_(network.openFabric(addressOf(host, 0))),
      socket_(stack_->create<HookedSocket>(run, host, tcp, *fabric_, randomSettings(random_))) {
  if (random_.percent(10)) budget_.memoryLimit = random_.pick({40'000, 200'000});
}

Program::~Program() {
  socket_.dispose();
  stack_.reset();
  run_.check(budget_.bytes == 0, "all memory goes back to the budget");
}

void Program::connect(Program& peer) {
  peer_ = &peer;
  tcp.connect(peer.tcp);
}

void Program::check(bool holds, const char* what) const {
  if (holds || life_ == Life::kGone) return;
  run_.trace(host_, "BROKE; has read, of", static_cast<int64_t>(read_),
             static_cast<int64_t>(peer_->written_));
  run_.check(false, what);
}

// The loop.

bool Program::turn() {
  if (life_ == Life::kGone || run_.now < stoppedUntil) return false;
  const uint64_t moves = run_.moves;
  if (killed_) noteWhatIsConfirmed();
  // The engine may have a thread of its own, so either may come first.
  const bool worked =
      random_.percent(engineFirstPercent_) ? runEngine() || runProgram() : runProgram() || runEngine();
  idleTurns_ = worked && run_.moves == moves ? idleTurns_ + 1 : 0;
  check(idleTurns_ < kMostIdleTurns, "no loop spins");
  if (diesAsleep_ && !worked) die();
  return worked || life_ == Life::kGone;
}

bool Program::runEngine() {
  const bool polled = fabric_->poll();
  if (polled) run_.moves++;
  const bool ran = stack_->run(run_.now);
  // A relay stops passing writes on once it hears this.
  check(socket_.stream() == nullptr || !socket_.stream()->peerClosed() || !peer_->holdsSocket(),
        "a peer that has its socket never counts as closed");
  if (const DiallingStream* stream = socket_.stream(); stream != nullptr && isWriting())
    lackedCredits_ = lackedCredits_ || stream->lacksCreditsToRecallLoan();
  if (life_ == Life::kExiting && !stack_->ready() && (!stack_->hasUnsent() || run_.now >= exitBy_)) die();
  return polled || ran;
}

bool Program::runProgram() {
  if (!mayCall()) return false;
  if (actionsLeft_ > 0 && run_.now >= actAt_) {
    actionsLeft_--;
    if (random_.percent(60)) actAt_ = run_.now + Time(random_.below(longestPause_.count()));
    run_.moves++;
    act();
    return true;
  }
  const uint8_t events =
      socket_.poll((reading_ && !readEnd_ ? HookedSocket::kIn : 0) | (isWriting() ? HookedSocket::kOut : 0));
  if ((events & HookedSocket::kIn) != 0) read();
  if ((events & HookedSocket::kOut) != 0 && mayCall() && isWriting()) continueWrite();
  return events != 0;
}

Time Program::wakesAt() const {
  if (life_ == Life::kGone) return kNever;
  if (run_.now < stoppedUntil) return stoppedUntil;
  return std::min({stack_->deadline(), exitBy_, actionsLeft_ > 0 && mayCall() ? actAt_ : kNever});
}

// What it does.

void Program::act() {
  if (random_.percent(leavingPercent_)) {
    run_.trace(host_, "leave");
    return socket_.leave();
  }
  if (random_.percent(actionsLeft_ == 0 ? 3 * endingPercent_ : endingPercent_)) {
    switch (random_.below(8)) {
      case 0:
      case 1: return shutDown();
      case 2:
      case 3: return exit();
      case 4: return killSoon();
      case 5: tcp.programLingersZero = random_.percent(30); [[fallthrough]];
      default: close(); return random_.percent(30) ? exit() : void();
    }
  }
  if (random_.percent(reading_ ? 10 : 30)) {
    reading_ = run_.trace(host_, "reading", reading_ ? 0 : 1) != 0;
  } else if (largestWrite_ > 0 && !isWriting() && !shutDown_ && !writeFailed_) {
    beginWrite(random_.between(1, random_.percent(50) ? largestWrite_ : 100), random_.percent(70));
  }
}

void Program::beginWrite(size_t size, bool mayLend) {
  const Bytes bytes = pattern(placeInPattern(host_, written_), size);
  write_.assign(bytes.begin(), bytes.end());
  taken_ = 0;
  offered_ += size;
  if (size > 3000 && mayLend) socket_.lend(write_);
  continueWrite();
}

void Program::continueWrite() {
  const MutableBytes rest = std::span(write_).subspan(taken_);
  const size_t first = write_.size() <= 3000 ? random_.below(rest.size()) : 0;
  const std::array<iovec, 2> pieces{{{rest.data(), first}, {rest.data() + first, rest.size() - first}}};
  Gather bytes{std::span(pieces).subspan(first == 0 ? 1 : 0)};
  const int64_t count = socket_.write(bytes);
  run_.trace(host_, "write", count, static_cast<int64_t>(rest.size()));
  if (count == -EAGAIN || life_ == Life::kGone) return;
  run_.moves++;
  if (count < 0) {
    check(!peer_->holdsSocket(), "a write fails only once the peer has gone");
    check(count == -EPIPE || count == -ECONNRESET, "a write fails as on TCP");
    writeFailed_ = true;
    return forgetWrite();
  }
  check(count > 0 && static_cast<size_t>(count) <= rest.size(), "a write takes some of what it is given");
  taken_ += count;
  written_ += count;
  if (!isWriting()) forgetWrite();
}

// A peer that went on reading this memory in place would now get the wrong bytes.
void Program::forgetWrite() {
  std::ranges::fill(write_, std::byte{0});
  taken_ = write_.size();
}

void Program::read() {
  static std::array<std::byte, 64 << 10> buffer;
  const size_t size = random_.percent(80) ? buffer.size() : random_.between(1, 3000);
  const int64_t count =
      run_.trace(host_, "read", socket_.read(std::span(buffer).first(size)), static_cast<int64_t>(read_));
  if (count == -EAGAIN || life_ == Life::kGone) return;
  run_.moves++;
  if (count > 0) {
    check(read_ + count <= peer_->offered_ &&
              matchesPattern(placeInPattern(peer_->host_, read_), std::span(buffer).first(count)),
          "each byte arrives once, and in order");
    read_ += count;
    return;
  }
  readEnd_ = count;
  // As on TCP, a write that has reported a reset leaves none for the read.
  const bool wasReset = count < 0 || (writeFailed_ && read_ < peer_->written_);
  run_.count("resets", wasReset);
  if (wasReset) {
    check(peer_->mayHaveReset(), "a stream that ended in good order is not reset");
    check(count == 0 || count == -ECONNRESET, "a read fails as on TCP");
    check(read_ >= peer_->confirmed_, "what the adapter has acknowledged outlives a kill");
  } else {
    check(peer_->shutDown_ || !peer_->holdsSocket(), "an end comes only from the peer");
    check(read_ >= peer_->written_, "a short stream never looks whole");
  }
  if (actionsLeft_ > 0 && random_.percent(30)) random_.percent(50) ? close() : shutDown();
}

void Program::shutDown() {
  if (!mayCall() || isWriting() || std::exchange(shutDown_, true)) return;
  run_.trace(host_, "shutdown");
  socket_.shutDown();
}

void Program::close() {
  if (!mayCall()) return;
  run_.trace(host_, "close");
  waitsUntil_ = run_.now + 60s;
  closed_ = true;
  peerWasWriting_ = peer_->isWriting();
  socket_.close();
  forgetWrite();
}

void Program::exit() {
  if (life_ != Life::kRunning) return;
  run_.trace(host_, "exit");
  run_.count("exits");
  waitsUntil_ = std::min(waitsUntil_, run_.now + 200ms);
  life_ = Life::kExiting;
  peerWasWriting_ = peerWasWriting_ || peer_->isWriting();
  exitBy_ = run_.now + kExitLinger;
  stack_->onExit();
}

void Program::killSoon() {
  if (life_ == Life::kGone || std::exchange(killed_, true)) return;
  run_.trace(host_, "is about to be killed");
  run_.count("kills");
  diesAsleep_ = random_.percent(50);
  callsUntilKill_ = random_.between(1, diesAsleep_ ? 8 : 80);
}

// A peer that has yet to read the Welcome doesn't know that the path is this end's.
void Program::noteWhatIsConfirmed() {
  const DiallingStream* own = socket_.stream();
  const bool joined = own != nullptr && !own->hasBegunLeaving() && peer_->staysJoined();
  confirmed_ = joined && own->unconfirmed() ? written_ - *own->unconfirmed() : 0;
}

void Program::onSystemCall() {
  if (callsUntilKill_ <= 0) return;
  if (--callsUntilKill_ == 0) die();
}

// It may be within a call. That runs on, but has no effect.
void Program::die() {
  run_.trace(host_, "has gone");
  life_ = Life::kGone;
  callsUntilKill_ = 0;
  tcp.close();
  fabric_->die(Death::kDisconnected);
}

// The checks at rest.

// Whether TCP, too, might have reset the connection, or else this end had no chance to prevent that.
bool Program::mayHaveReset() const {
  if (holdsSocket()) return false;
  if (killed_ || tcp.programLingersZero || read_ < peer_->offered_) return true;
  // While TCP's route is down, the kernel may have no room for all that a leave has to send again.
  if (tcp.closedAt() >= exitBy_ && socket_.stream() != nullptr && socket_.stream()->hasBegunLeaving())
    return true;
  // A socket that nobody can hold open any longer answers the peer's token or frame with a reset.
  const bool gaveUp = tcp.closedAt() >= waitsUntil_;
  run_.count("resets that a late token or frame drew", tcp.wasMadeToReset());
  // A write that has been read in place is repeated if the path fails before its writer has heard of that.
  return tcp.wasMadeToReset() && (gaveUp || peerWasWriting_ || socket_.abandonedClaim());
}

bool Program::staysJoined() const {
  const DiallingStream* stream = socket_.stream();
  return holdsSocket() && stream != nullptr && stream->isFramed() && !stream->hasBegunLeaving();
}

void Program::windDown() {
  if (killed_ && life_ != Life::kGone) die();
  actionsLeft_ = 0;
  reading_ = true;
}

void Program::checkDelivery() const {
  if (!holdsSocket()) return;
  check(!socket_.isLeaving(), "a leave ends");
  check(!isWriting(), "a write ends");
  check(readEnd_ || read_ >= peer_->written_, "all that was written arrives");
  check(readEnd_ || (peer_->holdsSocket() && !peer_->shutDown_), "the end arrives");
}

void Program::checkDeliveryWithoutTcp() const {
  if (!staysJoined() || !peer_->staysJoined()) return;
  if (lacksMemoryForPath() || peer_->lacksMemoryForPath()) return;
  run_.count("checks while only RDMA worked");
  check(!peer_->isWriting() && read_ == peer_->written_, "RDMA alone delivers all");
}

void Program::checkIdle(bool hadTrouble) const {
  if (!staysJoined() || !peer_->staysJoined()) return;
  if (lacksMemoryForPath() || peer_->lacksMemoryForPath()) return;
  check(socket_.stream()->hasPath() && socket_.stream()->status().transport == join::Transport::kRdma,
        "the stream returns to RDMA");
  // A loan that can't be called back from a stalled reader is ended by replacing the path.
  check(hadTrouble || lackedCredits_ || peer_->lackedCredits_ || budget_.memoryLimit < kAmpleMemory ||
            peer_->budget_.memoryLimit < kAmpleMemory || socket_.stream()->status().moves == 0,
        "a path that works is kept");
  check(budget_.bytes <= 16 << 10 || (shutDown_ && peer_->shutDown_),
        "an idle stream holds only its small buffers");
  check(stack_->deadline() == kNever, "an idle stream has no timer");
}

// A lent write is not promised this, since it waits for the peer to read it.
void Program::writeToIdleStream() {
  if (!mayCall() || shutDown_ || !peer_->holdsSocket() || !tcp.hasUsualRoom()) return;
  beginWrite(staysJoined() && socket_.stream()->hasPath() && random_.percent(10) ? 200'000 : 64 << 10);
  check(!isWriting(), "a write of some size to an idle stream completes at once");
}

void Program::writeToClosedPeer() {
  if (!mayCall() || shutDown_ || writeFailed_ || !peer_->tcp.isClosed()) return;
  beginWrite(64);
  check(!std::exchange(wroteToClosedPeer_, true) || writeFailed_, "a second write to a closed peer fails");
}

void Program::checkNothingLeft() const {
  check(tcp.isClosed(), "a close ends");
  check(budget_.bytes == 0, "a closed stream holds no memory");
  check(stack_->deadline() == kNever, "a closed stream leaves no timer");
}

}  // namespace sdp::testing::framing
