#include "sim/actor.h"

#include <cerrno>

#include "sim/world.h"
#include "support/pattern.h"

namespace sdp::testing {

Actor::Actor(World& world, size_t process, const Settings& settings)
    : process(process), world_(world), settings_(settings) {
  Random& random = world.random;
  largestWrite_ = random.pick({1U, 100U, 2048U, 5000U, 20'000U, 60'000U});
  total_ = random.percent(15) ? 0 : random.below(std::min(largestWrite_ * 60, 160'000U));
  largestRead_ = random.pick({largestWrite_ == 1 ? 1U : 1500U, 4096U, 65536U, 65536U});
  endsAfterPeer_ = random.percent(30);
  pushes_ = random.percent(25);
  produced_ = random.percent(50) ? total_ : 0;
  stalled_ = world.misbehaving() && world.troubles.stalls && random.percent(30);
}

void Actor::onConnected(Connection& opened) {
  const bool isClient = std::exchange(dialer, nullptr) != nullptr;
  endsAfterPeer_ = endsAfterPeer_ && !isClient;
  connection = &opened;
  clientPort = (isClient ? opened.localAddress() : opened.peerAddress()).port;
  opened.setOwner(*this);
  opened.setKeepAlive(World::kKeepAlive);
  world_.introduce(*this);
}

void Actor::onDialFailed(const Failure& failure) {
  world_.check(failure && failure.error > 0, "a dial that fails says why");
  dialer = nullptr;
  exit = Exit::kNeverConnected;
}

void Actor::produce() {
  produced_ = std::min(total_, produced_ + world_.random.between(1, 4 * largestWrite_));
  work();
}

void Actor::stall() {
  stalled_ = !stalled_;
  work();
}

void Actor::stopMisbehaving() {
  stalled_ = false;
  produced_ = total_;
  work();
}

void Actor::work() {
  if (connection == nullptr) return;
  checkMemory();
  readSome();
  writeSome();
  if (connection->state() != Connection::State::kClosed) return;
  world_.check(connection->failure().cause != Cause::kProtocol, "an honest peer is never blamed");
  if (connection->unread() > 0) return;
  world_.check(sawEnd_ || connection->readError() != 0, "a stream ends in good order or with an error");
  sawError_ = connection->failure() || connection->lostBytes();
  leave(Exit::kFinished);
}

void Actor::readSome() {
  static std::array<std::byte, 65536> scratch;
  while (!stalled_ && connection->unread() > 0) {
    world_.check(!sawEnd_, "nothing follows the end of a stream");
    const size_t size = connection->read(MutableBytes(scratch).first(world_.random.between(1, largestRead_)));
    world_.check(size > 0 && matchesPattern(read_, Bytes(scratch).first(size)), "what is read was written");
    read_ += size;
    world_.check(peer != nullptr && read_ <= peer->offered_, "no more is read than was written");
    if (world_.misbehaving() && world_.troubles.stalls && world_.random.percent(3)) stalled_ = true;
  }
  sawEnd_ = sawEnd_ || (connection->unread() == 0 && connection->peerEnded());
}

void Actor::writeSome() {
  while (written_ < produced_ && connection->writeError() == 0) {
    const bool resuming = offered_ > written_;
    if (resuming && !connection->writable()) return;
    if (pushes_ && connection->full()) return connection->setHolding(holding_ = true);
    if (!resuming) offered_ = std::min(produced_, written_ + world_.random.between(1, largestWrite_));
    const Bytes bytes = pattern(written_, offered_ - written_);
    if (pushes_) connection->push(bytes);
    written_ += pushes_ ? bytes.size() : connection->write(bytes);
    if (written_ < offered_) return;
  }
  if (std::exchange(holding_, false)) connection->setHolding(false);
  if (written_ < total_ || ended_ || (endsAfterPeer_ && !sawEnd_)) return;
  ended_ = true;
  connection->end();
}

void Actor::checkMemory() const {
  const Connection::Info info = connection->info();
  const uint64_t window = uint64_t{settings_.recvWindow} * settings_.rcvbufScale;
  const uint64_t inFlight = 2 * kSmallBufferCount * settings_.maxRecvSize + 4 * settings_.readSize;
  // The budget may narrow the window after a wide one was granted, and small messages may have spent it.
  world_.check(info.unreadBytes <= 2 * window + inFlight, "a stalled reader holds a bounded amount");
  world_.check(info.unsentBytes <= settings_.sendBuffer + (pushes_ ? largestWrite_ : 0),
               "a stalled writer holds a bounded amount");
}

void Actor::close() {
  if (connection == nullptr) return;
  cutShort_ = !ended_ && (offered_ > written_ || holding_ || connection->unread() > 0);
  leave(Exit::kClosed);
}

void Actor::abort() {
  if (connection == nullptr && dialer == nullptr) return;
  cutShort_ = !ended_;
  leave(Exit::kAborted);
}

void Actor::die() {
  if (exit != Exit::kNone) return;
  cutShort_ = !ended_ && (offered_ > written_ || holding_);
  exit = Exit::kDied;
  connection = nullptr;
  dialer = nullptr;
}

void Actor::leave(Exit how) {
  exit = how;
  if (dialer != nullptr) return std::exchange(dialer, nullptr)->cancel();
  Connection& leaving = *std::exchange(connection, nullptr);
  how == Exit::kAborted ? leaving.abort() : leaving.close();
}

void Actor::judge(const Actor* other, bool undisturbed) const {
  world_.check(exit != Exit::kNone, "once trouble stops, every program finishes");
  if (sawEnd_ && other != nullptr) {
    world_.check(read_ == other->written_, "a stream that ends in good order is whole");
    world_.check(!other->cutShort_, "an abort or half a write never passes for an orderly end");
    world_.check(other->ended_ || other->exit != Exit::kNone, "a stream ends only if its writer ended it");
  }
  if (!undisturbed || other == nullptr || exit != Exit::kFinished) return;
  // With no fault, only a program's own leaving may keep anything from arriving.
  if (other->exit == Exit::kFinished) {
    world_.check(sawEnd_ && !sawError_ && read_ == other->total_, "with no fault, all arrives with no error");
  } else if (other->exit == Exit::kClosed && !other->cutShort_ && offered_ == 0) {
    world_.check(sawEnd_, "close() still delivers what was accepted");
  }
}

}  // namespace sdp::testing
