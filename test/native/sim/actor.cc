#include "sim/actor.h"

#include "sim/world.h"
#include "support/pattern.h"

namespace sdp::testing {

Actor::Actor(World& world, Process& process) : process(process), world_(world) {
  Random& random = world.random;
  largestWrite_ = random.pick({1U, 100U, 2048U, 5000U, 20'000U, 60'000U});
  total_ = random.percent(15) ? 0 : random.below(std::min(largestWrite_ * 60, 160'000U));
  largestRead_ = random.pick({largestWrite_ == 1 ? 1U : 1500U, 4096U, 65536U, 65536U});
  endsAfterPeer_ = random.percent(30);
  lends_ = random.percent(75);
  keepsAlive_ = random.percent(30);
  produced_ = random.percent(world.troubles.cuts ? 15 : 50) ? total_ : 0;
  stalled_ = world.misbehaving() && world.troubles.stalls && random.percent(30);
}

void Actor::dial(const Dialer::Plan& plan) {
  dialer_ = &process.stack->create<Dialer>(*process.fabric, plan, static_cast<Dialer::Client&>(*this));
}

void Actor::onDialFailed(const Failure& failure) {
  world_.check(failure && failure.error > 0, "a dial that fails says why");
  dialer_ = nullptr;
  exit = Exit::kNeverConnected;
}

void Actor::onOpen(Connection& opened, bool isClient) {
  dialer_ = nullptr;
  connection_ = &opened;
  opened.setOwner(*this);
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
}

bool Actor::runIfReady() {
  if (!std::exchange(ready_, false) || connection_ == nullptr) return false;
  const uint32_t moves = connection_->moves();
  if (std::exchange(moves_, moves) != moves && outlivesPaths && !excused)
    world_.count("moves of streams that must survive");
  if (!stalled_ && !sawEnd_ && !readFailed_) readSome();
  work();
  return true;
}

void Actor::onProgramBusy() {
  if (connection_ != nullptr && connection_->unread() > 0) connection_->wake();
}

void Actor::produce() {
  produced_ = std::min(total_, produced_ + world_.random.between(1, 4 * largestWrite_));
  work();
}

void Actor::stall() {
  stalled_ = !stalled_;
  stalled_ ? onProgramBusy() : void(ready_ = true);
}

void Actor::stopMisbehaving() {
  if (stalled_) stall();
  // The only way to learn of a host that has vanished.
  if (connection() != nullptr) connection_->setKeepAlive(World::kKeepAlive);
  produced_ = total_;
  work();
}

void Actor::work() {
  if (connection() == nullptr) return;
  checkMemory();
  writeSome();
  if (readFailed_ || (sawEnd_ && (ended_ || writeFailed_))) leave(Exit::kFinished);
}

void Actor::readSome() {
  static std::array<std::byte, 65536> scratch;
  process.maybeRunInBackground();
  if (connection_->unread() == 0) {
    sawEnd_ = connection_->peerEnded();
    const int error = connection_->readError();
    readFailed_ = error != 0;
    world_.check(sawEnd_ || readFailed_ || !connection_->gone(),
                 "a stream ends in good order or with an error");
    world_.check(connection_->failure().cause != Cause::kProtocol, "an honest peer is never blamed");
    if (readFailed_)
      world_.trace("stream " + std::to_string(clientPort) + " fails with errno " + std::to_string(error));
    return;
  }
  ready_ = true;  // as with epoll's levels, until a read finds nothing
  const size_t size = connection_->read(MutableBytes(scratch).first(world_.random.between(1, largestRead_)));
  world_.check(size > 0 && matchesPattern(read_, Bytes(scratch).first(size)), "what is read was written");
  read_ += size;
  world_.check(peer != nullptr && read_ <= peer->offered_, "no more is read than was written");
  if (world_.misbehaving() && world_.troubles.stalls && world_.random.percent(3)) stall();
}

void Actor::writeSome() {
  while (written_ < produced_ && !writeFailed_) {
    process.maybeRunInBackground();
    if (connection_->sendHalf().blocked()) return;
    writeFailed_ = connection_->writeError() != 0;
    if (!writeFailed_) writeOnce();
    if (written_ < offered_) return;
  }
  if (written_ < total_ || writeFailed_ || ended_ || (endsAfterPeer_ && !sawEnd_)) return;
  ended_ = true;
  connection_->end();
}

void Actor::writeOnce() {
  if (offered_ == written_)
    offered_ = std::min(produced_, written_ + world_.random.between(1, largestWrite_));
  written_ += connection_->write(pattern(written_, offered_ - written_),
                                 lends_ ? SendHalf::Source::kStable : SendHalf::Source::kTransient);
}

void Actor::checkMemory() const {
  const Settings& settings = process.settings;
  const Connection::Info info = connection()->info();
  const uint64_t window = uint64_t{settings.recvWindow} * settings.rcvbufScale;
  const uint64_t inFlight = 2 * kSmallBufferCount * settings.maxRecvSize + 4 * settings.readSize;
  const uint64_t resent = info.moves > 0 ? uint64_t{kMaxPostedReceives} * 8192 : 0;
  // A peer that closes doubles the window, and credits that were granted under it can't be taken back.
  world_.check(info.unreadBytes <= 3 * window + inFlight, "a stalled reader holds a bounded amount");
  world_.check(info.unsentBytes <= settings.sendBuffer + resent, "a stalled writer holds a bounded amount");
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

void Actor::onExit() { connection_ != nullptr ? close() : abort(); }

void Actor::abort() {
  if (exit != Exit::kNone) return;
  cutShort_ = !ended_;
  leave(Exit::kAborted);
}

void Actor::onDeath() {
  if (exit != Exit::kNone) return;
  cutShort_ = !ended_ && offered_ > written_;
  exit = Exit::kDied;
  connection_ = nullptr;
}

void Actor::leave(Exit how) {
  exit = how;
  if (how == Exit::kFinished) silencesBeforeLeaving_ = world_.silences();
  if (dialer_ != nullptr) return std::exchange(dialer_, nullptr)->cancel();
  process.fabric->poll();  // bytes that have arrived are unread, and make the close a reset
  Connection& connection = *std::exchange(connection_, nullptr);
  how == Exit::kAborted ? connection.abort() : connection.close();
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
