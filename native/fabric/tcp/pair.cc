#include "fabric/tcp/pair.h"

#include <cerrno>
#include <new>
#include <utility>

#include "fabric/tcp/multiplexer.h"

namespace sdp::tcp {

Pair::Pair(Multiplexer& link, PairId id, State state)
    : Job(link.scheduler()), link_(&link), id_(id), local_(link.local()), peer_(link.peer()), state_(state) {
  link.add(id, *this);
}

Pair::Pair(Multiplexer& link, PairId id, QueuePairEvents& events) : Pair(link, id, State::kRouting) {
  events_ = &events;
  wake();
}

Pair::Pair(Multiplexer& link, PairId id, std::shared_ptr<void> requestToken)
    : Pair(link, id, State::kRequested) {
  requestToken_ = std::move(requestToken);
  knownToPeer_ = true;
}

Pair::~Pair() {
  detach(FrameType::kClose, received_);
  for (const Buffer& buffer : posted_) release(buffer);
}

void Pair::run() {
  if (state_ == State::kRouting) {
    state_ = State::kRouted;
    events_->onRouted();
  } else if (failure_ && events_ != nullptr) {
    events_->onClosed(std::exchange(failure_, {}));
  }
}

// Setting up.

Failure Pair::open(QueuePairEvents& events) {
  events_ = &events;
  if (failure_) wake();
  return {};
}

void Pair::sendPrivateData(State from, Bytes privateData) {
  if (state_ != from) return;
  state_ = from == State::kRouted ? State::kConnecting : State::kAccepting;
  requestToken_.reset();
  privateData_.assign(privateData.begin(), privateData.end());
  link_->writer().queueControl(*this);
  link_->flush();
}

void Pair::reject(Cause cause) {
  failure_ = {};
  detach(FrameType::kReject, rejectCode(cause));
}

Pair::Control Pair::takeControl() {
  knownToPeer_ = true;
  if (established()) return {{FrameType::kAcknowledge, received_, id_}};
  const FrameType type = state_ == State::kConnecting ? FrameType::kRequest : FrameType::kAccept;
  return {{type, static_cast<uint32_t>(privateData_.size()), id_}, privateData_};
}

void Pair::onAccept(Bytes reply) {
  state_ = State::kEstablished;
  link_->writer().queueControl(*this);
  events_->onEstablished(reply);
}

// Receiving.

Failure Pair::allocate(uint32_t size, Buffer& buffer) {
  buffer = {new (std::nothrow) std::byte[size], size};
  return buffer.data != nullptr ? Failure{} : Failure{Cause::kSystem, ENOMEM};
}

std::byte* Pair::bufferFor(uint32_t length) {
  if (established() && !posted_.empty() && length <= posted_.front().size) return posted_.front().data;
  close({Cause::kProtocol, EPROTO, "a message that has no buffer to fit it"});
  return nullptr;
}

bool Pair::onFrame(const FrameHeader& header, Bytes body) {
  const bool awaitsAnswer = state_ == State::kConnecting && knownToPeer_;
  switch (header.type) {
    case FrameType::kAccept:
      if (awaitsAnswer) onAccept(body);
      return awaitsAnswer;
    case FrameType::kReject:
      if (awaitsAnswer) onPeerLeft(rejection(header.value));
      return awaitsAnswer;
    case FrameType::kMessage: onMessage(header.value); return true;
    case FrameType::kAcknowledge: return onAcknowledge(header.value);
    case FrameType::kClose:
      if (!sends_.acknowledge(header.value)) return false;
      onPeerLeft(awaitsAnswer ? rejection(0) : Failure{Cause::kBroken, ECONNRESET});
      return true;
    default: return false;
  }
}

void Pair::onMessage(uint32_t length) {
  if (bufferFor(length) == nullptr) return;
  const Buffer buffer = posted_.front();
  posted_.pop_front();
  received_++;
  link_->writer().queueControl(*this);
  events_->onReceive(buffer, length);
}

bool Pair::onAcknowledge(uint32_t total) {
  if (!sends_.acknowledge(total)) return false;
  if (state_ == State::kAccepting) {
    state_ = State::kEstablished;
    events_->onEstablished({});
    return true;
  }
  if (!established()) return false;
  if (std::exchange(owesProgress_, false)) events_->onSendProgress();
  return true;
}

// Sending.

MutableBytes Pair::beginSend(uint32_t least, uint32_t wanted) {
  if (state_ == State::kClosed) return {};
  if (sends_.hasRoomFor(wanted)) {
    for (const uint32_t size : {wanted, least}) {
      if (const MutableBytes room = sends_.begin(size); !room.empty()) return room;
    }
    if (sends_.empty()) close({Cause::kSystem, ENOMEM});
  }
  owesProgress_ = true;
  flush();
  return {};
}

void Pair::commitSend() {
  sends_.commit(id_);
  if (link_ != nullptr && sends_.hasUnwritten()) link_->writer().queueMessages(*this);
}

void Pair::flush() {
  if (link_ != nullptr) link_->flush();
}

bool Pair::drained() {
  owesProgress_ |= !sends_.empty();
  return sends_.empty();
}

void Pair::postRead(Buffer into, uint32_t /*length*/, RemoteRange /*from*/) {
  release(into);
  close({Cause::kProtocol, EPROTO, "a Read on TCP"});
}

// An acknowledgement can be repeated without harm.
void Pair::probe() {
  if (!established()) return;
  link_->writer().queueControl(*this);
  link_->flush();
}

// Closing.

void Pair::disconnect() { close({Cause::kBroken, ECONNRESET}); }

void Pair::onPeerLeft(Failure failure) {
  knownToPeer_ = false;
  close(std::move(failure));
}

void Pair::close(Failure failure) {
  if (state_ == State::kClosed) return;
  failure_ = std::move(failure);
  wake();
  detach(FrameType::kClose, received_);
}

void Pair::detach(FrameType finalType, uint32_t value) {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  leaveQueues();
  Multiplexer& link = *std::exchange(link_, nullptr);
  link.remove(id_);
  if (knownToPeer_) link.sendFinalFrame({finalType, value, id_});
}

}  // namespace sdp::tcp
