#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/data_path.h"

#include <algorithm>
#include <utility>

#include "fabric/os/system_failure.h"
#include "fabric/verbs/failures.h"

namespace sdp::verbs {
namespace {

// The most that an adapter is known to lock for a queue pair's rings. A ConnectX locks 36 KiB.
constexpr size_t kLargestRings = 64 << 10;
// A device that has died may never flush its work. The fabric is polled without sleeping for this long.
constexpr std::chrono::milliseconds kLongestFlush{50};

// MANA accepts any size and then ignores the flag, so the adapter would fetch the bytes later, with no key.
// It is also the one driver that doesn't confirm a size when asked.
uint32_t confirmedInlineSize(ibv_qp* qp) {
  ibv_qp_attr now{};
  ibv_qp_init_attr initial{};
  return lib.queryQp(qp, &now, IBV_QP_CAP, &initial) == 0 ? initial.cap.max_inline_data : 0;
}

}  // namespace

DataPath::~DataPath() {
  if (receives_) device_.counters().queuePairs--;
  if (attachment_.queue != nullptr) device_.detach(attachment_);
}

Failure DataPath::open(rdma_cm_id* id) {
  if (Failure failure = device_.attach(*this, PeerHost::of(id), attachment_)) return failure;
  if (Failure failure = device_.withRoom([&] { return createQueuePair(id); })) return failure;
  qp_.reset(id);
  device_.counters().queuePairs++;
  receives_.emplace(device_, attachment_);
  return sends_.emplace(device_, attachment_).open(*device_.inlineLimit);
}

// Drivers refuse an inline size with various errors, and Broadcom's with none.
Failure DataPath::createQueuePair(rdma_cm_id* id) {
  std::optional<uint32_t>& known = device_.inlineLimit;
  for (const uint32_t size : known ? std::span<const uint32_t>(&*known, 1) : kInlineSizes) {
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq = attachment_.queue->get();
    attributes.qp_type = IBV_QPT_RC;
    attributes.cap = {kSendQueueDepth, kMaxPostedReceives, 1, 1, size};
    errno = 0;
    if (lib.createQp(id, attachment_.domain->handle.get(), &attributes) != 0) continue;
    if (!known) known = std::min({size, attributes.cap.max_inline_data, confirmedInlineSize(id->qp)});
    return {};
  }
  return LockLimit::explain("rdma_create_qp", errno, kLargestRings);
}

void DataPath::start(const Tuning& negotiated, Bytes reply) {
  negotiated_ = negotiated;
  receiving_ = Receiving::kOpen;
  if (sending_ == Sending::kAwaitingStart) sending_ = Sending::kOpen;
  events_->onEstablished(reply);
  raiseReceives();
  raiseSendProgress();
}

void DataPath::stopSending() {
  sending_ = Sending::kStopped;
  lastCompletion_ = attachment_.queue->mark();
  if (keepsSends_) flushDeadline_ = std::chrono::steady_clock::now() + kLongestFlush;
}

// An adapter may write a message's completion after it has acknowledged it, and after the call that stopped
// the queue pair has returned. The peer no longer keeps that message, so it must be waited for.
bool DataPath::raisedEveryMessage() const {
  if (!attachment_.queue->passed(lastCompletion_)) return false;
  return !keepsSends_ || !receives_->mayStillFill() || std::chrono::steady_clock::now() >= flushDeadline_;
}

// On iWARP a send completes when TCP has taken it, which proves nothing.
bool DataPath::keepSends() {
  keepsSends_ = !device_.isIwarp();
  return keepsSends_;
}

void DataPath::abandon() {
  stopSending();
  ignoreCompletions();
  exposure_.reset();
}

Tuning DataPath::tuning() const {
  constexpr int kWanted = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_AV |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MAX_QP_RD_ATOMIC;
  ibv_qp_attr now{};
  ibv_qp_init_attr initial{};
  if (lib.queryQp(qp_->qp, &now, kWanted, &initial) != 0) return negotiated_;
  // Adapters round depths up to a power of two, but the peer agreed to no more than was negotiated.
  return {.ackTimeout = now.timeout,
          .retryCount = now.retry_cnt,
          .rnrRetryCount = now.rnr_retry,
          .tos = now.ah_attr.grh.traffic_class,
          .responderResources = std::min(now.max_dest_rd_atomic, negotiated_.responderResources),
          .initiatorDepth = std::min(now.max_rd_atomic, negotiated_.initiatorDepth)};
}

Failure DataPath::allocate(uint32_t size, Buffer& buffer) {
  if (size > kMaxBufferSize) return systemFailure("allocate", EMSGSIZE);
  return device_.withRoom([&] { return attachment_.domain->pool.takeForReceive(size, buffer); });
}

void DataPath::postReceive(Buffer buffer) {
  if (!receives_->full()) return receives_->add(buffer);
  release(buffer);
  owner_.onFailure(systemFailure("ibv_post_recv", ENOSPC));
}

MutableBytes DataPath::beginSend(uint32_t wanted) {
  const MutableBytes room = maySend() ? sends_->begin(wanted) : MutableBytes{};
  if (room.empty()) {
    wantsProgress_ = true;
    flush();
  }
  return room;
}

void DataPath::commitSend() {
  if (maySend()) sends_->commit();
}

void DataPath::flush() {
  if (sending_ == Sending::kStopped) return;
  // Receives go first, because the sends may tell the peer of them.
  if (const int error = receives_->post(qp_->qp)) return onPostRefused("ibv_post_recv", error);
  if (const int error = sends_->post(qp_->qp)) onPostRefused("ibv_post_send", error);
}

// Some drivers refuse work for a queue pair that has failed, where others take it and flush it. Either way,
// it is the completions that say why it failed.
void DataPath::onPostRefused(const char* call, int error) {
  owner_.onFailure(receiving_ == Receiving::kHeldUntilStart ? systemFailure(call, error) : Failure{});
}

bool DataPath::drained() {
  if (sends_->drained()) return true;
  wantsProgress_ = true;
  probe();
  return false;
}

void DataPath::probe() {
  if (!maySend()) return;
  sends_->requestCompletion();
  flush();
}

void DataPath::nudge() {
  if (!maySend() || !sends_->hasSendRoom()) return;
  sends_->addEmptyWrite();
  flush();
}

void DataPath::reclaimSendBuffers() {
  if (sends_->hasUnreclaimedBuffers()) probe();
}

std::optional<RemoteRange> DataPath::expose(Bytes bytes) {
  if (!maySend() || exposure_ || negotiated_.responderResources == 0 || !sends_->hasSendRoom() ||
      sends_->waitingToBind() || !Exposure::possible(device_, *attachment_.domain, bytes.size())) {
    return std::nullopt;
  }
  if (device_.hasWindows() && !sends_->empty()) probe();
  if (!maySend() || !exposure_.emplace(*attachment_.domain, bytes, device_.counters())) {
    exposure_.reset();
    return std::nullopt;
  }
  if (exposure_->needsBind()) sends_->addBind(*exposure_);
  return exposure_->range();
}

// A bind that was posted has run by the time that the peer answers a later send. Revoking sooner than that is
// as safe, but may break the connection.
void DataPath::revoke() {
  if (!exposure_) return;
  sends_->cancelUnpostedBind();
  exposure_.reset();
}

void DataPath::postRead(Buffer into, uint32_t length, RemoteRange from) {
  // With a depth of 0 an adapter would hold the Read, and all sends behind it, for ever.
  if (maySend() && sends_->hasReadRoom() && negotiated_.initiatorDepth > 0 && length <= into.size) {
    return sends_->addRead(into, length, from);
  }
  release(into);
  if (sending_ != Sending::kStopped) owner_.onFailure(systemFailure("RDMA Read", EINVAL));
}

void DataPath::onCompletion(const ibv_wc& completion, WorkId id) {
  if (receiving_ == Receiving::kStopped) return;
  // A failed iWARP handshake flushes the receives ahead of the event that says why.
  if (completion.status == IBV_WC_WR_FLUSH_ERR && receiving_ == Receiving::kHeldUntilStart &&
      device_.isIwarp())
    return;
  ibv_wc_status status = completion.status;
  if (status == IBV_WC_SUCCESS && id.isReceive == 0 && !sends_->succeeded(id)) status = IBV_WC_BAD_RESP_ERR;
  // A failed completion raises no event in the connection manager, here or at the peer.
  if (status != IBV_WC_SUCCESS) {
    id.isReceive != 0 ? receives_->onFailedReceive() : sends_->fail(id, status);
    return owner_.onFailure(completionFailure(status));
  }
  if (id.isReceive != 0) return onArrival(completion.byte_len);
  if (const auto buffer = sends_->complete(id)) events_->onRead(*buffer);
  if (sends_->waitingToBind()) flush();
  raiseSendProgress();
}

void DataPath::onArrival(uint32_t length) {
  receives_->onArrival(length);
  const bool unblocksSends = sending_ == Sending::kAwaitingFirstMessage;
  if (receiving_ == Receiving::kHeldUntilStart) {
    if (unblocksSends) sending_ = Sending::kAwaitingStart;
    return owner_.onMessageBeforeStart();
  }
  if (unblocksSends) sending_ = Sending::kOpen;
  raiseReceives();
  if (unblocksSends) raiseSendProgress();
}

void DataPath::raiseReceives() {
  while (const auto message = receives_->take()) events_->onReceive(message->buffer, message->length);
}

void DataPath::raiseSendProgress() {
  if (std::exchange(wantsProgress_, false)) events_->onSendProgress();
}

}  // namespace sdp::verbs
#endif
