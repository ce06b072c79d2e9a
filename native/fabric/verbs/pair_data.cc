#include "fabric/verbs/pair.h"
#if SDP_HAS_RDMA

#include <utility>

#include "fabric/os/system_failure.h"
#include "fabric/verbs/failures.h"

namespace sdp::verbs {

Failure Pair::allocate(uint32_t size, Buffer& buffer) {
  if (!qp_) return failure_ ? failure_ : systemFailure("allocate", ENOTCONN);
  if (size > kMaxBufferSize) return systemFailure("allocate", EMSGSIZE);
  return device_->pool().takeForReceive(size, buffer);
}

void Pair::release(Buffer buffer) { device_->pool().give(buffer); }

void Pair::postReceive(Buffer buffer) {
  if (!receives_->full()) return receives_->add(buffer);
  release(buffer);
  fail(systemFailure("ibv_post_recv", ENOSPC));
}

MutableBytes Pair::beginSend(uint32_t /*least*/, uint32_t wanted) {
  const MutableBytes room = maySend() ? sends_->begin(wanted) : MutableBytes{};
  if (room.empty()) {
    wantsProgress_ = true;
    flush();
  }
  return room;
}

void Pair::commitSend() {
  if (maySend()) sends_->commit();
}

void Pair::flush() {
  if (!alive() || !qp_) return;
  // Receives go first, because the sends may tell the peer of them.
  if (const int error = receives_->post(id_->qp)) return fail(systemFailure("ibv_post_recv", error));
  if (const int error = sends_->post(id_->qp)) fail(systemFailure("ibv_post_send", error));
}

bool Pair::drained() {
  if (!sends_ || sends_->drained()) return true;
  wantsProgress_ = true;
  probe();
  return false;
}

void Pair::probe() {
  if (!maySend()) return;
  sends_->requestCompletion();
  flush();
}

void Pair::reclaimSendBuffers() {
  if (sends_ && sends_->lingering()) probe();
}

std::optional<RemoteRange> Pair::expose(Bytes bytes) {
  if (!maySend() || exposure_ || tuning_.responderResources == 0 || !sends_->hasSendRoom() ||
      sends_->holding() || !Exposure::possible(*device_, bytes.size())) {
    return std::nullopt;
  }
  if (!sends_->empty()) probe();
  if (!maySend() || !exposure_.emplace(*device_, bytes)) {
    exposure_.reset();
    return std::nullopt;
  }
  sends_->addBind(*exposure_);
  return exposure_->range();
}

// A bind that was posted has run by the time that the peer answers a later send. Revoking sooner than that is
// as safe, but may break the connection.
void Pair::revoke() {
  if (!exposure_) return;
  sends_->cancelUnpostedBind();
  exposure_.reset();
}

void Pair::postRead(Buffer into, uint32_t length, RemoteRange from) {
  // With a depth of 0 an adapter would hold the Read, and all sends behind it, for ever.
  if (maySend() && sends_->hasReadRoom() && tuning_.initiatorDepth > 0 && length <= into.size) {
    return sends_->addRead(into, length, from);
  }
  release(into);
  if (alive()) fail(systemFailure("RDMA Read", EINVAL));
}

void Pair::onCompletion(const ibv_wc& completion, WorkId id) {
  if (state_ == State::kClosed) return;
  // A failed completion raises no event in the connection manager, here or at the peer.
  if (completion.status != IBV_WC_SUCCESS) return fail(completionFailure(completion.status));
  if (id.isReceive != 0) return onArrival(completion.byte_len);
  if (const auto buffer = sends_->complete(id)) events_->onRead(*buffer);
  if (sends_->holding()) flush();
  raiseSendProgress();
}

void Pair::onArrival(uint32_t length) {
  receives_->onArrival(length);
  const bool mayNowSend = std::exchange(mustHearFirst_, false);
  if (established_) {
    raiseReceives();
    if (mayNowSend) raiseSendProgress();
  } else if (accepting_) {
    // The message overtook the handshake's last step, which may even be lost. A dialler must await the reply.
    lib.notify(id_.get(), IBV_EVENT_COMM_EST);
    establish({});
  }
}

void Pair::raiseReceives() {
  while (const auto message = receives_->take()) events_->onReceive(message->buffer, message->length);
}

void Pair::raiseSendProgress() {
  if (std::exchange(wantsProgress_, false)) events_->onSendProgress();
}

}  // namespace sdp::verbs
#endif
