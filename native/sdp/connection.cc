// A connection's life: the handshake, its turn in each round, and its timers.
#include "sdp/connection.h"

#include <cerrno>

namespace sdp {

Connection::Connection(Stack& stack, const Settings& settings, Owner& owner)
    : Task(stack),
      settings_(settings),
      owner_(&owner),
      ring_(stack.budget(), settings_),
      sink_(stack.budget(), settings_),
      inbox_(stack.budget()),
      queue_(stack.budget()) {
  stack_.counters().connections++;
}

Connection::~Connection() {
  inbox_.clear();
  dropPair();
  stack_.counters().connections--;
}

Hello Connection::hello() const {
  return {kSmallBufferCount, kSmallPayload + kHeaderSize, settings_.features};
}

void Connection::dial(Fabric& fabric, const DialOptions& options) {
  peer_ = options.peer;
  Opened<QueuePair> dialed = fabric.dial(options, *this);
  pair_ = std::move(dialed.value);
  if (!pair_) fail(std::move(dialed.failure));
}

void Connection::onRouted() {
  if (state_ != State::kDialing) return;
  if (Failure failure = ring_.open(*pair_)) return fail(std::move(failure));
  pair_->flush();
  pair_->connect(encodeShortHello(hello(), {.family = peer_.family, .port = pair_->localAddress().port}));
}

void Connection::accept(std::unique_ptr<QueuePair> pair, const Hello& peer, Time timeout) {
  pair_ = std::move(pair);
  state_ = State::kAccepting;
  Failure failure = pair_->open(*this);
  if (!failure) failure = ring_.open(*pair_);
  if (failure) {
    pair_->reject(failure.cause);
    return fail(std::move(failure));
  }
  start(peer);
  pair_->flush();
  pair_->accept(encodeHelloAck(hello()));
  giveUpAt_ = stack_.now() + timeout;
  wakeAt(giveUpAt_);
}

void Connection::onEstablished(Bytes reply) {
  if (state_ == State::kAccepting && !has(kSafeCredits)) open();
  if (state_ != State::kDialing) return;
  const std::optional<Hello> peer = decodeHelloAck(reply);
  if (!peer) return fail({Cause::kNoListener, ECONNREFUSED, "the RDMA program there does not speak SDP"});
  start(*peer);
  state_ = State::kAnswered;
  wake();
}

void Connection::start(const Hello& peer) {
  features_ = peer.features & settings_.features;
  local_ = pair_->localAddress();
  peer_ = pair_->peerAddress();
  credits_.start(has(kSafeCredits), settings_.firstSequence, peer.bufs, ring_.posted());
  ring_.useFeatures(features_);
  sendSize_.start(peer.bufferSize);
}

void Connection::commit() {
  open();
  commitDue_ = true;
  transmit();
}

void Connection::open() {
  state_ = State::kOpen;
  wasOpen_ = true;
  giveUpAt_ = kNever;
  wake();
}

void Connection::setOwner(Owner& owner) {
  owner_ = &owner;
  wake();
}

void Connection::setKeepAlive(Time interval) {
  keepAlive_ = interval;
  lastHeardAt_ = stack_.now();
  wake();
}

const Tuning& Connection::readDepths() {
  if (!readDepths_) readDepths_ = pair_->tuning();
  return *readDepths_;
}

void Connection::run() {
  runTimers();
  // Bytes that are thrown away get no acknowledgement, or the peer's next write would seem to succeed too.
  if (resetWanted_) finishIfDone();
  transmit();
  // Before the owner hears of it, so that a failed write's memory is already out of the peer's reach.
  if (state_ == State::kClosed) dropPair();
  if (owner_ != nullptr) owner_->onActivity(*this);

  if (inbox_.holdsBuffers()) {
    inbox_.spill();
    transmit();
  }
  finishIfDone();
  if (state_ == State::kClosed) {
    if (owner_ == nullptr) retire();
    return;
  }
  wakeAt(giveUpAt_);
  // An overdue cancel waits for a credit or for room, and either wakes this. A timer would spin the loop.
  if (!source_.cancelDue(stack_.now())) wakeAt(source_.deadline());
}

void Connection::runTimers() {
  const Time now = stack_.now();
  if (now >= giveUpAt_ && state_ != State::kClosed) {
    if (state_ == State::kAccepting) stack_.counters().acceptTimeouts++;
    fail({Cause::kTimeout, ETIMEDOUT});
  }
  if (state_ != State::kOpen) return;

  if (keepAlive_ > Time::zero()) {
    if (now >= lastHeardAt_ + keepAlive_) {
      pair_->probe();
      lastHeardAt_ = now;
    }
    wakeAt(lastHeardAt_ + keepAlive_);
  }
  if (sendSize_.grown() && has(kShrink)) {
    if (now >= lastPayloadAt_ + settings_.shrinkAfter) {
      sendSize_.onIdle();
      lastPayloadAt_ = now;
    }
    wakeAt(lastPayloadAt_ + settings_.shrinkAfter);
  }
}

Connection::Info Connection::info() const {
  return {.sendCredits = credits_.available(),
          .recvCredits = ring_.posted(),
          .sendSize = sendSize_.limit(),
          .recvSize = ring_.payloadSize(),
          .resizes = resizes_,
          .recvWindow = ring_.window(),
          .bufferBytes = ring_.bytesHeld() + sink_.bytesHeld() + inbox_.bytesHeld() + queue_.bytesHeld(),
          .unsentBytes = queue_.size(),
          .unreadBytes = inbox_.size(),
          .zeroCopyBytes = zeroCopyBytes_,
          .sentEnd = endSent_,
          .receivedEnd = peerEnded_};
}

}  // namespace sdp
