#include "sdp/resume/attempt.h"

#include <utility>

namespace sdp::resume {

void Attempt::finish(Outcome outcome) {
  outcome_ = outcome;
  owner_.wake();
}

void Attempt::dial(Fabric& fabric, const DialOptions& options) {
  peer_ = options.peer;
  pair_ = fabric.dial(options, *this).value;
  if (!pair_) finish(Outcome::kFailed);
}

void Attempt::onRouted() {
  if (!pair_->rdma()->keepSends()) return finish(Outcome::kFailed);
  request_.signature = request_.sign(secret_, pair_->localAddress(), pair_->peerAddress());
  pair_->connect(encodeRequest(request_));
}

void Attempt::onEstablished(Bytes reply) {
  if (accepted_) return;
  const bool isSigned = request_.kind == Request::Kind::kResume && reply.size() >= sizeof(uint64_t) &&
                        load<uint64_t>(reply, 0) ==
                            request_.signAcceptance(secret_, pair_->localAddress(), pair_->peerAddress());
  finish(isSigned ? Outcome::kReady : Outcome::kRefused);
}

void Attempt::accept(std::unique_ptr<QueuePair> pair, const Tuning& tuning) {
  accepted_ = true;
  pair_ = std::move(pair);
  peer_ = pair_->peerAddress();
  Failure failure = pair_->open(*this, tuning);
  if (!failure) failure = postFirstBuffer();
  if (failure) {
    // Any other cause would reach the client as a refusal, which says that this end has died.
    pair_->reject(Cause::kMemoryLimit);
    return finish(Outcome::kFailed);
  }
  std::array<std::byte, sizeof(uint64_t)> reply{};
  store(reply, 0, request_.signAcceptance(secret_, peer_, pair_->localAddress()));
  pair_->accept(reply);
}

// A full budget must not cost a stream its life, and the session bounds how many of these there are.
Failure Attempt::postFirstBuffer() {
  if (!pair_->rdma()->keepSends()) return {Cause::kNoRoute};
  Buffer buffer;
  if (Failure failure = pair_->allocate(kSmallBufferSize, buffer)) return failure;
  account_.charge(buffer.size);
  pair_->postReceive(buffer);
  pair_->flush();
  return {};
}

void Attempt::onReceive(Buffer buffer, uint32_t length) {
  const Bytes message{buffer.data, length};
  const std::optional<Position> position = decodePosition(message, secret_, Role::kClient, request_.number);
  if (position) {
    position_ = *position;
    peerPosted_ = decodeHeader(message).bufs;
  }
  pair_->release(buffer);
  account_.refund(buffer.size);
  finish(peerPosted_ >= Credits::kForControl ? Outcome::kReady : Outcome::kFailed);
}

void Attempt::onClosed(const Failure& failure) {
  if (outcome_ != Outcome::kPending && outcome_ != Outcome::kReady) return;
  if (accepted_ || outcome_ == Outcome::kReady) return finish(Outcome::kFailed);
  switch (failure.cause) {
    case Cause::kBusy: return finish(Outcome::kAnswered);
    case Cause::kNoStream: return finish(Outcome::kNoStream);
    case Cause::kNoListener: return finish(Outcome::kRefused);
    default: return finish(Outcome::kFailed);
  }
}

}  // namespace sdp::resume
