#include "sim/actor.h"

#include "sim/world.h"
#include "support/pattern.h"

namespace sdp::testing {

using engine::EventType;
using Close = engine::Socket::Close;

Actor::Actor(World& world, Process& process) : process(process), world_(world) {
  Random& random = world.random;
  largestWrite_ = random.pick({1U, 100U, 2048U, 5000U, 20'000U, 60'000U});
  total_ = random.percent(15) ? 0 : random.below(std::min(largestWrite_ * 60, 160'000U));
  largestRead_ = random.pick({largestWrite_ == 1 ? 1U : 1500U, 4096U, 65536U, 65536U});
  endsAfterPeer_ = random.percent(30);
  stages_ = random.percent(25);
  keepsAlive_ = random.percent(30);
  produced_ = random.percent(world.troubles.cuts ? 15 : 50) ? total_ : 0;
  stalled_ = world.misbehaving() && world.troubles.stalls && random.percent(30);
}

void Actor::onOpen(bool isClient) {
  Connection& opened = *stream->connection();
  endsAfterPeer_ = endsAfterPeer_ && !isClient;
  clientPort = (isClient ? opened.localAddress() : opened.peerAddress()).port;
  if (keepsAlive_ || !world_.misbehaving()) opened.setKeepAlive(World::kKeepAlive);
  world_.introduce(*this);
  if (peer != nullptr && opened.resumable() && peer->connection() != nullptr &&
      peer->connection()->resumable()) {
    outlivesPaths = peer->outlivesPaths =
        std::min(process.settings.resumeTimeout, peer->process.settings.resumeTimeout) >=
        Settings{}.resumeTimeout;
  }
  stream->setReading(!stalled_);
  work();
}

void Actor::onEvent(const engine::Event& event) {
  switch (event.type) {
    case EventType::kConnected: return onOpen(true);
    case EventType::kDialFailed:
      world_.check(*event.failure && event.failure->error > 0, "a dial that fails says why");
      return leave(Exit::kNeverConnected);
    case EventType::kReadable: readSome(); break;
    case EventType::kEnd: sawEnd_ = true; break;
    case EventType::kReadFailed:
      world_.check(event.failure->error > 0, "a stream ends in good order or with an error");
      world_.check(event.failure->cause != Cause::kProtocol, "an honest peer is never blamed");
      readFailed_ = true;
      world_.trace("stream " + std::to_string(clientPort) + " fails with errno " +
                   std::to_string(event.failure->error));
      break;
    case EventType::kWriteReady:
      world_.check(std::exchange(waiting_, false), "only a writer that waits is told to go on");
      writeFailed_ = event.value != 0;
      break;
    case EventType::kMoved:
      world_.check(++moves_ <= connection()->info().moves, "a move is reported once");
      world_.check(static_cast<engine::Transport>(event.value) != engine::Transport::kTcp ||
                       process.settings.resumeOverTcp,
                   "TCP is used only where it is allowed");
      if (outlivesPaths && !excused) world_.count("moves of streams that must survive");
      if (std::exchange(onTcp_, static_cast<engine::Transport>(event.value) == engine::Transport::kTcp) &&
          !onTcp_)
        world_.count("returns from TCP");
      break;
    default: break;
  }
  work();
}

void Actor::produce() {
  produced_ = std::min(total_, produced_ + world_.random.between(1, 4 * largestWrite_));
  work();
}

void Actor::stall() {
  stalled_ = !stalled_;
  if (connection() != nullptr) stream->setReading(!stalled_);
}

void Actor::stopMisbehaving() {
  if (stalled_) stall();
  // The only way to learn of a host that has vanished.
  if (connection() != nullptr) stream->connection()->setKeepAlive(World::kKeepAlive);
  produced_ = total_;
  work();
}

void Actor::work() {
  if (connection() == nullptr) return;
  checkMemory();
  writeSome();
  if (!waiting_ && (sawEnd_ || readFailed_) && (ended_ || writeFailed_ || readFailed_))
    leave(Exit::kFinished);
}

void Actor::readSome() {
  static std::array<std::byte, 65536> scratch;
  world_.check(!stalled_ && !sawEnd_ && !readFailed_, "bytes come only to a reader that wants them");
  process.maybeStandIn();
  const size_t size = stream->read(MutableBytes(scratch).first(world_.random.between(1, largestRead_)));
  world_.check(size > 0 && matchesPattern(read_, Bytes(scratch).first(size)), "what is read was written");
  read_ += size;
  world_.check(peer != nullptr && read_ <= peer->offered_, "no more is read than was written");
  if (world_.misbehaving() && world_.troubles.stalls && world_.random.percent(3)) stall();
}

void Actor::writeSome() {
  while (written_ < produced_ && !waiting_ && !writeFailed_) {
    process.maybeStandIn();
    writeOnce();
  }
  if (written_ < total_ || waiting_ || writeFailed_ || ended_ || (endsAfterPeer_ && !sawEnd_)) return;
  ended_ = waiting_ = true;
  process.flushStage();
  stream->end();
}

void Actor::writeOnce() {
  if (offered_ == written_)
    offered_ = std::min(produced_, written_ + world_.random.between(1, largestWrite_));
  const Bytes bytes = pattern(written_, offered_ - written_);
  if (!stages_) process.flushStage();
  const int64_t result = stages_ ? process.stage(*stream, bytes) : stream->write(bytes);
  writeFailed_ = result < 0;
  if (writeFailed_) return;
  written_ += result;
  waiting_ = written_ < offered_;
}

void Actor::checkMemory() const {
  const Settings& settings = process.settings;
  const Connection::Info info = connection()->info();
  const uint64_t window = uint64_t{settings.recvWindow} * settings.rcvbufScale;
  const uint64_t inFlight = 2 * kSmallBufferCount * settings.maxRecvSize + 4 * settings.readSize;
  const uint64_t resent = info.moves > 0 ? uint64_t{kMaxPostedReceives} * 8192 : 0;
  // A peer that closes doubles the window, and credits that were granted under it can't be taken back.
  world_.check(info.unreadBytes <= 3 * window + inFlight, "a stalled reader holds a bounded amount");
  world_.check(info.unsentBytes <= settings.sendBuffer + (stages_ ? (64 + 16) << 10 : 0) + resent,
               "a stalled writer holds a bounded amount");
}

void Actor::notePause() {
  if (connection() == nullptr) return;
  const Connection::Info info = connection()->info();
  const SendHalf& send = connection()->sendHalf();
  if (!std::exchange(paused_, info.paused) && paused_) {
    if (resizing_) world_.count("pauses during a resize");
    if (send.advertising()) world_.count("pauses during zero copy");
    if (info.sentEnd != info.receivedEnd) world_.count("pauses while half closed");
    if (info.moves > 0) world_.count("pauses after a move");
  }
  resizing_ = send.resizing();
}

void Actor::checkNothingWaitsForAProgram() const {
  if (connection() == nullptr || peer == nullptr || peer->connection() == nullptr) return;
  const Connection& reader = *peer->connection();
  if (connection()->state() != Connection::State::kOpen || reader.state() != Connection::State::kOpen) return;
  world_.check(peer->read_ + reader.unread() >= written_ ||
                   reader.unread() >= peer->process.settings.recvWindow / 4 * 3,
               "accepted bytes reach the peer's window while both programs are busy");
}

void Actor::noteClose() {
  cutShort_ = !ended_ && (offered_ > written_ || connection()->unread() > 0);
  silencesBeforeLeaving_ = world_.silences();
}

void Actor::close() {
  if (connection() == nullptr) return;
  noteClose();
  leave(Exit::kClosed);
}

void Actor::onExit() {
  if (connection() != nullptr) noteClose();
  exit = connection() != nullptr ? Exit::kClosed : Exit::kAborted;
  stream = nullptr;
}

void Actor::abort() {
  if (stream == nullptr) return;
  cutShort_ = !ended_;
  leave(Exit::kAborted);
}

void Actor::onDeath() {
  cutShort_ = !ended_ && (offered_ > written_ || process.batching(stream));
  exit = Exit::kDied;
  stream = nullptr;
}

void Actor::leave(Exit how) {
  exit = how;
  if (how == Exit::kFinished) silencesBeforeLeaving_ = world_.silences();
  if (stream != nullptr) process.close(*this, how == Exit::kAborted ? Close::kReset : Close::kOrderly);
}

void Actor::judge(bool undisturbed) const {
  world_.check(exit != Exit::kNone, "once trouble stops, every program finishes");
  if (peer == nullptr) return;
  if (sawEnd_) {
    world_.check(read_ == peer->written_, "a stream that ends in good order is whole");
    world_.check(!peer->cutShort_, "an abort or half a write never passes for an orderly end");
    world_.check(peer->ended_ || peer->exit != Exit::kNone, "a stream ends only if its writer ended it");
  }
  // A silence may outlast a close that came before it, but is no excuse for anything that comes after.
  if (excused || peer->excused) return;
  if (!undisturbed || exit != Exit::kFinished || peer->silencesBeforeLeaving_ < world_.silences()) return;
  // With no fault, only a program's own leaving may keep anything from arriving.
  if (peer->exit == Exit::kFinished) {
    world_.check(sawEnd_ && !writeFailed_ && read_ == peer->total_,
                 "with no fault, all arrives with no error");
  } else if (peer->exit == Exit::kClosed && !peer->cutShort_ && offered_ == 0) {
    world_.check(sawEnd_, "close() still delivers what was accepted");
  }
}

}  // namespace sdp::testing
