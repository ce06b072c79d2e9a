#include "socket/rdma/port.h"

namespace sdp::sockets {
namespace {

constexpr Time kShortestRetry = std::chrono::milliseconds(2);
constexpr Time kLongestRetry = std::chrono::seconds(2);

}  // namespace

Failure RdmaPort::open() {
  const Time now = engine::steadyNow();
  if (acceptor_ || now < retryAt_) return failure_;
  failure_ = {};
  if (Fabric* fabric = registry_.engine().openRdma(failure_)) {
    acceptor_.emplace(stack_, profile_->settings, profile_->acceptTimeout,
                      static_cast<Acceptor::Client&>(*this));
    failure_ = acceptor_->listen(*fabric, options_);
  }
  if (!failure_) {
    retryDelay_ = {};
    return {};
  }
  acceptor_.reset();
  // A clash on a shared port is with a sibling that is starting or dying, and is over in a moment.
  const bool brief = options_.shared && failure_.error == EADDRINUSE;
  retryDelay_ = brief ? std::clamp(2 * retryDelay_, kShortestRetry, kLongestRetry) : kLongestRetry;
  retryAt_ = now + retryDelay_;
  // Otherwise it tries again when a client comes, so that a host with no RDMA needs no timer.
  const bool mayAppear = failure_.cause != Cause::kNotBuilt && failure_.cause != Cause::kNoLibrary;
  if ((brief || (profile_->directDial && mayAppear)) && !registry_.engine().startThread()) wakeAt(retryAt_);
  return failure_;
}

void RdmaPort::onListenerLost() {
  lost_ = true;
  wake();
}

void RdmaPort::run(Time) {
  if (std::exchange(lost_, false)) acceptor_.reset();
  open();
}

void RdmaPort::onOtherRequest(std::unique_ptr<QueuePair> pair, Bytes bytes) {
  const std::optional<framed::Request> request = framed::decodeRequest(bytes);
  if (!request || request->kind != framed::Request::Kind::kOffer) return pair->reject(Cause::kNoListener);
  ForwardedRequest forwarded{pair->localAddress(), pair->peerAddress()};
  std::ranges::copy(bytes, forwarded.data.begin());
  pair->reject(Cause::kUnproven);
  acceptor_->listener()->forward(forwarded);
  onForwardedRequest(forwarded);
}

void RdmaPort::onForwardedRequest(const ForwardedRequest& forwarded) {
  const std::optional<framed::Request> request = framed::decodeRequest(forwarded.data);
  if (!request || !acceptor_ || acceptor_->listener() == nullptr) return;
  registry_.onOffer({forwarded.local, forwarded.peer.withPort(request->ownPort)}, *request, secret());
}

void RdmaPort::onAccepted(Connection& connection) {
  connection.setOwner(*this);
  accepted_.push_back(&connection);
  onConnection_();
}

Connection* RdmaPort::accept() {
  if (accepted_.empty()) return nullptr;
  Connection* connection = accepted_.front();
  accepted_.pop_front();
  return connection;
}

void RdmaPort::close() {
  acceptor_.reset();
  while (Connection* connection = accept()) connection->abort();
  retire();
}

}  // namespace sdp::sockets
