#include "engine/server.h"

#include <utility>

namespace sdp::engine {

Failure Server::listen(Stack& stack, Fabric& fabric, const ListenOptions& options, const Settings& settings,
                       Time acceptTimeout) {
  shared_ = options.shared;
  acceptor_.emplace(stack, settings, acceptTimeout, static_cast<Acceptor::Client&>(*this));
  Failure failure = acceptor_->listen(fabric, options);
  failure ? close(Close::kOrderly) : updateLiveness();
  return failure;
}

void Server::close(Close) {
  acceptor_.reset();
  for (Stream* stream : std::exchange(acceptQueue_, {})) {
    stream->close(Close::kReset);
    table_.remove(stream->id());
  }
  state_ = State::kEnded;
  updateLiveness();
}

bool Server::drain() {
  if (!acceptor_ || !(shared_ || acceptor_->hasSiblings())) return false;
  acceptor_->stopListening();
  state_ = State::kDraining;
  return acceptor_->hasHalfMade() || !acceptQueue_.empty();
}

void Server::setBacklog(uint32_t backlog) {
  if (acceptor_) acceptor_->setBacklog(backlog);
}

void Server::onAccepted(Connection& connection) {
  acceptQueue_.emplace_back(&table_.add<Stream>())->adopt(connection);
  schedule();
}

void Server::onListenerLost() {
  state_ = State::kDraining;
  schedule();
}

std::optional<Event> Server::nextEvent() {
  if (!acceptor_) return std::nullopt;
  acceptor_->onProgramBack();
  if (acceptQueue_.empty()) {
    if (state_ != State::kDraining || acceptor_->hasHalfMade()) return std::nullopt;
    state_ = State::kEnded;
    return Event{id(), EventType::kEnd};
  }
  Stream& stream = *acceptQueue_.front();
  acceptQueue_.pop_front();
  stream.claim();
  return Event{id(), EventType::kAccepted, stream.id()};
}

}  // namespace sdp::engine
