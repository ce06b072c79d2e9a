#include "addon/stream.h"

#include <cerrno>
#include <utility>

namespace sdp::addon {

Failure Stream::dial(Fabric& fabric, Dialer::Plan plan) {
  probing_ = plan.probe;
  Stack& stack = environment_.driver().stack();
  dialer_ = &stack.create<Dialer>(fabric, std::move(plan), static_cast<Dialer::Client&>(*this));
  Failure failure = dialer_->earlyFailure();
  failure ? close(false) : updateHold();
  return failure;
}

void Stream::adopt(Connection& connection) {
  connection_ = &connection;
  connection.setOwner(*this);
}

void Stream::onConnected(Connection& connection) {
  dialer_ = nullptr;
  adopt(connection);
  updateHold();
  environment_.emit(id_, Event::kConnected);
}

void Stream::onDialFailed(const Failure& failure) {
  dialer_ = nullptr;
  updateHold();
  environment_.emit(id_, Event::kDialFailed, failure);
}

void Stream::setReferenced(bool referenced) {
  referenced_ = referenced;
  updateHold();
}

void Stream::setReading(bool reading) {
  reading_ = reading;
  if (reading) connection_->wake();
  updateHold();
}

int64_t Stream::write(Bytes bytes) {
  if (const int error = connection_->writeError()) return -error;
  const size_t taken = connection_->write(bytes);
  environment_.driver().expectAnswer();
  if (taken < bytes.size()) awaitWritable();
  return static_cast<int64_t>(taken);
}

int Stream::push(Bytes bytes, bool holding) {
  if (const int error = connection_->writeError()) return -error;
  connection_->push(bytes);
  connection_->setHolding(holding);
  environment_.driver().expectAnswer();
  // Nothing may be held back for a connection that is about to refuse it.
  return connection_->full() || connection_->writeError() != 0 ? 1 : 0;
}

void Stream::awaitWritable() {
  awaitsWritable_ = true;
  connection_->wake();
  updateHold();
}

void Stream::shutDown() {
  awaitsShutDown_ = true;
  connection_->end();
  environment_.driver().expectAnswer();
  connection_->wake();
  updateHold();
}

void Stream::ping() {
  awaitsPing_ = true;
  connection_->wake();
  updateHold();
}

void Stream::close(bool reset) {
  if (dialer_ != nullptr) std::exchange(dialer_, nullptr)->cancel();
  if (Connection* connection = std::exchange(connection_, nullptr))
    reset ? connection->abort() : connection->close();
  updateHold();
}

// Any event may close the stream, so each step asks again whether it is open.
void Stream::onActivity(Connection& connection) {
  if (std::exchange(awaitsPing_, false)) environment_.emit(id_, Event::kPinged);
  if (connection_ != nullptr && resizesSeen_ != connection.resizes()) {
    resizesSeen_ = connection.resizes();
    environment_.emit(id_, Event::kResized);
  }
  if (connection_ != nullptr && awaitsShutDown_) finishWrites();
  deliver();
  // As on TCP, what TLS wrote in reply is done before the next immediates. HTTP/2's close counts on it.
  if (connection_ != nullptr && std::exchange(awaitsPing_, false)) environment_.emit(id_, Event::kPinged);
  if (connection_ != nullptr) finishWrites();
  updateHold();
}

void Stream::deliver() {
  while (connection_ != nullptr && reading_ && !readEnded_) {
    if (const size_t unread = connection_->unread()) {
      if (consumed_) {
        environment_.emitUnscoped(id_, Event::kReadable, static_cast<double>(unread));
      } else {
        environment_.emit(id_, Event::kReadable, static_cast<double>(unread));
      }
      // A thread that is being terminated reads nothing.
      if (connection_ != nullptr && connection_->unread() == unread) return;
      continue;
    }
    if (!connection_->peerEnded() && connection_->readError() == 0) return;
    // As on TCP, an end() called from the last 'data' finishes before 'end'.
    if (awaitsShutDown_ && connection_->flushed()) {
      finishWrites();
      continue;
    }
    readEnded_ = true;
    if (connection_->peerEnded()) return environment_.emit(id_, Event::kEnd);
    environment_.emit(id_, Event::kReadFailed, connection_->failure());
  }
}

void Stream::finishWrites() {
  if (awaitsWritable_ && (connection_->writable() || connection_->state() == Connection::State::kClosed)) {
    awaitsWritable_ = false;
    environment_.emit(id_, Event::kWritable);
  } else if (awaitsShutDown_ && connection_->flushed()) {
    awaitsShutDown_ = false;
    environment_.emit(id_, Event::kShutDown, connection_->lostBytes() ? -connection_->writeError() : 0);
  }
}

void Stream::updateHold() {
  const bool busy =
      (referenced_ && reading_ && !readEnded_) || awaitsWritable_ || awaitsShutDown_ || awaitsPing_;
  const bool hold = (dialer_ != nullptr && !probing_) || (connection_ != nullptr && busy);
  if (hold != std::exchange(holdsLoop_, hold)) environment_.driver().holdLoop(hold ? 1 : -1);
}

}  // namespace sdp::addon
