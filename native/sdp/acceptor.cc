#include "sdp/acceptor.h"

#include <utility>

namespace sdp {

Acceptor::~Acceptor() {
  listener_.reset();
  for (Connection* connection : halfMade_) connection->abort();
}

Failure Acceptor::listen(Fabric& fabric, const ListenOptions& options) {
  backlog_ = options.backlog;
  tuning_ = options.tuning;
  Opened<Listener> opened = fabric.listen(options, *this);
  listener_ = std::move(opened.value);
  return opened.failure;
}

void Acceptor::onRequest(std::unique_ptr<QueuePair> pair, Bytes request) {
  const std::optional<Hello> hello = decodeHello(request);
  if (!hello || !client_.takesDirectDials()) return client_.onOtherRequest(std::move(pair), request);
  if (halfMade_.size() + client_.unclaimed() >= backlog_) {
    stack_.counters().backlogRefusals++;
    return pair->reject(Cause::kBusy);
  }
  auto& connection = stack_.create<Connection>(settings_, static_cast<Connection::Owner&>(*this));
  halfMade_.insert(&connection);
  connection.accept(std::move(pair), *hello, acceptTimeout_, tuning_);
}

void Acceptor::onActivity(Connection& connection) {
  if (connection.state() == Connection::State::kAccepting) return;
  halfMade_.erase(&connection);
  if (connection.wasOpen()) return client_.onAccepted(connection);
  connection.abort();
}

}  // namespace sdp
