#include "engine/stream.h"

#include <utility>

namespace sdp::engine {
namespace {

// A stream with more unread than this lets the others go first.
constexpr uint32_t kBytesPerTurn = 512 << 10;

}  // namespace

Failure Stream::dial(Stack& stack, Fabric& fabric, Dialer::Plan plan) {
  state_ = plan.probe ? State::kProbing : State::kDialing;
  dialer_ = &stack.create<Dialer>(fabric, plan, static_cast<Dialer::Client&>(*this));
  Failure failure = dialer_->earlyFailure();
  failure ? close(Close::kOrderly) : updateLiveness();
  return failure;
}

void Stream::onConnected(Connection& connection) {
  dialer_ = nullptr;
  adopt(connection);
  state_ = State::kConnected;
  schedule();
}

void Stream::onDialFailed(const Failure& failure) {
  dialer_ = nullptr;
  dialFailure_ = std::make_unique<Failure>(failure);
  state_ = State::kDialFailed;
  schedule();
}

void Stream::adopt(Connection& connection) {
  state_ = State::kUnclaimed;
  connection_ = &connection;
  connection.setOwner(*this);
}

void Stream::claim() {
  state_ = State::kOpen;
  connection_->wake();
  updateLiveness();
}

void Stream::close(Close how) {
  if (dialer_ != nullptr) std::exchange(dialer_, nullptr)->cancel();
  if (Connection* connection = std::exchange(connection_, nullptr)) {
    if (how == Close::kOrderly) connection->close();
    if (how == Close::kTruncated) connection->closeTruncated();
    if (how == Close::kReset) connection->abort();
  }
  state_ = State::kClosed;
  updateLiveness();
}

bool Stream::keepsProcessAlive() const {
  if (state_ != State::kOpen) return state_ == State::kDialing;
  return (referenced() && reading_ == Reading::kOn) || connection_->sendHalf().waiting();
}

void Stream::setReading(bool reading) {
  if (reading_ == Reading::kFinished) return;
  reading_ = reading ? Reading::kOn : Reading::kPaused;
  if (reading) connection_->wake();
  updateLiveness();
}

size_t Stream::read(MutableBytes out) {
  const size_t size = connection_->read(out);
  turnBytesLeft_ -= std::min<size_t>(size, turnBytesLeft_);
  // libuv stops at a short read, so what comes during the callback waits until the immediates have run.
  if (size > 0 && connection_->unread() == 0) turnBytesLeft_ = 0;
  readSinceOffer_ = size > 0;
  return size;
}

int64_t Stream::write(Bytes bytes, SendHalf::Source source) {
  if (const int error = connection_->writeError()) return -error;
  const size_t taken = connection_->write(bytes, source);
  updateLiveness();
  return static_cast<int64_t>(taken);
}

void Stream::end() {
  connection_->end();
  updateLiveness();
}

void Stream::onProgramAway() {
  if (connection_ != nullptr && connection_->recvHalf().holdsNewBuffers()) connection_->wake();
}

std::optional<Event> Stream::nextEvent() {
  if (state_ == State::kOpen) return nextOpenEvent();
  if (state_ == State::kConnected) {
    claim();
    step_ = Step::kDone;
    return event(EventType::kConnected);
  }
  if (state_ != State::kDialFailed) return std::nullopt;
  close(Close::kOrderly);
  return Event{id(), EventType::kDialFailed, 0, dialFailure_.get()};
}

std::optional<Event> Stream::nextOpenEvent() {
  switch (step_) {
    case Step::kBegin:
      if (const std::optional<resume::PathKind> kind = connection_->takeMove()) {
        const Transport transport = kind == resume::PathKind::kTcp ? Transport::kTcp : Transport::kRdma;
        return event(EventType::kMoved, static_cast<int64_t>(transport));
      }
      if (resizesReported_ != connection_->resizes()) {
        resizesReported_ = connection_->resizes();
        return event(EventType::kResized);
      }
      step_ = Step::kRead;
      turnBytesLeft_ = kBytesPerTurn;
      readSinceOffer_ = true;
      if (std::optional<Event> next = shutdownEvent()) return next;
      [[fallthrough]];
    case Step::kRead:
      if (std::optional<Event> next = readEvent()) return next;
      step_ = Step::kDone;
      if (std::optional<Event> next = writeEvent()) return next;
      [[fallthrough]];
    case Step::kDone: break;
  }
  step_ = Step::kBegin;
  // For another turn, or so that what a paused reader has left is moved out of the receive buffers.
  if (reading_ == Reading::kOn ? connection_->unread() > 0 : connection_->recvHalf().holdsNewBuffers())
    connection_->wake();
  return std::nullopt;
}

std::optional<Event> Stream::readEvent() {
  if (reading_ != Reading::kOn) return std::nullopt;
  if (const size_t unread = connection_->unread()) {
    // A thread that is being terminated reads nothing, however often it is asked.
    if (turnBytesLeft_ == 0 || !std::exchange(readSinceOffer_, false)) return std::nullopt;
    return event(EventType::kReadable, static_cast<int64_t>(unread));
  }
  if (!connection_->peerEnded() && connection_->readError() == 0) return std::nullopt;
  // libuv finds an end one poll after the last bytes, so an answer from an immediate still goes out.
  if (connection_->peerEnded() && turnBytesLeft_ < kBytesPerTurn) {
    connection_->wake();
    return std::nullopt;
  }
  // As on TCP, an end() called from the last 'data' finishes before 'end'.
  if (std::optional<Event> next = shutdownEvent()) return next;
  reading_ = Reading::kFinished;
  updateLiveness();
  if (connection_->peerEnded()) return event(EventType::kEnd);
  return Event{id(), EventType::kReadFailed, 0, &connection_->failure()};
}

std::optional<Event> Stream::shutdownEvent() {
  if (connection_->sendHalf().currentWrite() != SendHalf::Write::kAwaitsFlush) return std::nullopt;
  return writeEvent();
}

std::optional<Event> Stream::writeEvent() {
  const std::optional<int> error = connection_->pollWrite();
  if (!error) return std::nullopt;
  updateLiveness();
  return event(EventType::kWriteReady, -*error);
}

}  // namespace sdp::engine
