#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/pair.h"

#include <utility>

#include "fabric/os/system_failure.h"
#include "fabric/verbs/failures.h"

namespace sdp::verbs {

Pair::~Pair() {
  if (state_ == State::kClosing) std::erase(fabric_.closing, this);
  fabric_.nudgesLeft.erase(this);
  // Destroying the id disconnects too, but a memory window may be freed only when its bind can no longer run.
  if (data_ && data_->exposing()) cm_.disconnect();
  if (data_) cm_.destroyWith(std::move(data_));
}

Failure Pair::openDataPath(QueuePairEvents& events) {
  Device* device = nullptr;
  if (Failure failure = fabric_.findDevice(cm_.id()->verbs, device)) return failure;
  auto data = std::make_unique<DataPath>(*device, static_cast<DataPath::Owner&>(*this), events);
  if (Failure failure = data->open(cm_.id())) return failure;
  data_ = std::move(data);
  cm_.limitReadDepths(*device);
  return {};
}

void Pair::onRoute() {
  if (Failure failure = openDataPath(*events_)) return onFailure(std::move(failure));
  events_->onRouted();
}

void Pair::connect(Bytes request) {
  flush();
  if (Failure failure = cm_.connect(request)) onFailure(std::move(failure));
}

Failure Pair::open(QueuePairEvents& events, const Tuning& tuning) {
  if (state_ != State::kAlive) return failure_ ? failure_ : Failure{Cause::kStaleRequest, ECONNRESET};
  if (Failure failure = cm_.prepareToAccept(tuning)) return failure;
  if (Failure failure = openDataPath(events)) return CmConnection::acceptFailure(failure);
  events_ = &events;
  if (data_->device().isIwarp()) data_->sendOnlyAfterReceiving();
  return {};
}

void Pair::accept(Bytes reply) {
  flush();
  if (Failure failure = cm_.accept(reply)) onFailure(std::move(failure));
}

void Pair::reject(Cause cause) {
  if (!cm_.reject(cause)) return;
  state_ = State::kClosed;
  if (!data_) return;
  data_->stopSending();
  data_->ignoreCompletions();
}

void Pair::setEvents(QueuePairEvents& events) {
  events_ = &events;
  if (data_) data_->setEvents(events);
}

void Pair::onConnected(Bytes reply) {
  // siw overlooks what arrives while it is still inside its accept, until another packet comes.
  constexpr int kNudges = 3;
  if (data_->device().isIwarp() && !cm_.accepting()) fabric_.nudgesLeft[this] = kNudges;
  data_->start(cm_.tuning(), reply);
}

void Pair::onMessageBeforeStart() {
  // A dialler must wait for the reply's private data.
  if (!cm_.accepting()) return;
  cm_.confirmEstablished();
  onConnected({});
}

Failure Pair::allocate(uint32_t size, Buffer& buffer) {
  if (data_) return data_->allocate(size, buffer);
  return failure_ ? failure_ : systemFailure("allocate", ENOTCONN);
}

void Pair::onDeviceRemoved() {
  if (data_) data_->device().lose();
  onFailure(deviceLost());
}

void Pair::onFailure(Failure failure) {
  // A completion that comes after a plain reset may explain it better.
  if (!failure_) failure_ = std::move(failure);
  if (state_ != State::kAlive) return;
  cm_.disconnect();
  if (data_) data_->stopSending();
  if (events_ == nullptr) {
    state_ = State::kClosed;  // open() will say why
    return;
  }
  state_ = State::kClosing;
  fabric_.closing.push_back(this);
}

void Pair::raiseClosed() {
  state_ = State::kClosed;
  if (data_) data_->ignoreCompletions();
  if (!failure_) failure_ = {Cause::kBroken, ECONNRESET};
  events_->onClosed(failure_);
}

}  // namespace sdp::verbs
#endif
