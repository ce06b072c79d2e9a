#include "fabric/verbs/send_queue.h"
#if SDP_HAS_RDMA

#include <algorithm>
#include <bit>
#include <utility>

namespace sdp::verbs {
namespace {

constexpr uint32_t kLargestLeast = 64;  // of QueuePair::beginSend
constexpr uint32_t kSignalEvery = 16;
constexpr uint32_t kSignalEveryBytes = 512 << 10;
// Fills 100 Gb/s for 160 microseconds, and bounds what a stuck connection keeps from the others.
constexpr uint32_t kMaxHeldBytes = 2 << 20;

}  // namespace

SendQueue::~SendQueue() {
  while (retired_ != added_) giveBack(at(retired_++).buffer);
  giveBack(begun_);
  device_.changeLingering(lingeringBytes_, 0);
  if (lastResort_.data != nullptr) device_.pool().give(lastResort_);
}

Failure SendQueue::open(uint32_t inlineLimit) {
  inlineLimit_ = std::min(inlineLimit, kMaxInline);
  if (inlineLimit_ >= kLargestLeast) return {};
  return device_.pool().takeForReceive(BufferPool::kSmallSize, lastResort_);
}

void SendQueue::giveBack(Buffer buffer) {
  if (buffer.data != nullptr && buffer.data != lastResort_.data) device_.pool().give(buffer);
}

// When memory is short, a connection waits only for its own buffers. With none out, it sends less at a time.
Buffer SendQueue::findBuffer(uint32_t wanted) {
  if (heldBytes_ >= kMaxHeldBytes) return {};
  Buffer buffer = device_.pool().takeForSend(wanted);
  if (heldBytes_ > 0) return buffer;
  while (buffer.data == nullptr && wanted > BufferPool::kSmallSize) {
    wanted /= 2;
    buffer = device_.pool().takeForSend(wanted);
  }
  return buffer.data != nullptr ? buffer : lastResort_;
}

MutableBytes SendQueue::begin(uint32_t wanted) {
  giveBack(std::exchange(begun_, {}));
  if (!hasSendRoom()) return {};
  if (wanted > inlineLimit_) {
    begun_ = findBuffer(wanted);
    if (begun_.data != nullptr) {
      begunLength_ = std::min(wanted, begun_.size);
      return {begun_.data, begunLength_};
    }
    if (heldBytes_ > 0) {
      if (heldBytes_ == unsignaledBytes_) requestCompletion();
      return {};
    }
  }
  begunLength_ = std::min(wanted, inlineLimit_);
  return {nextLink().inlineData.data(), begunLength_};
}

void SendQueue::commit() {
  const Buffer buffer = std::exchange(begun_, {});
  Chain::Link& link = add(IBV_WR_SEND, {buffer, Kind::kSend});
  sends_++;
  device_.counters().sends++;
  if (buffer.data == nullptr) {
    link.piece = {reinterpret_cast<uintptr_t>(link.inlineData.data()), begunLength_, 0};
    link.request.send_flags = IBV_SEND_INLINE;
    device_.counters().inlineSends++;
  } else {
    link.piece = {reinterpret_cast<uintptr_t>(buffer.data), begunLength_, device_.pool().keyOf(buffer)};
    heldBytes_ += buffer.size;
    unsignaledBytes_ += buffer.size;
  }
  link.request.num_sge = 1;
  if (unsignaled_ >= kSignalEvery || unsignaledBytes_ >= kSignalEveryBytes) signalLast();
}

void SendQueue::addRead(Buffer into, uint32_t length, RemoteRange from) {
  Chain::Link& link = add(IBV_WR_RDMA_READ, {into, Kind::kRead});
  link.piece = {reinterpret_cast<uintptr_t>(into.data), length, device_.pool().keyOf(into)};
  link.request.num_sge = length > 0 ? 1 : 0;  // some adapters take a length of 0 for 2 GiB
  link.request.wr.rdma = {from.address, from.key};
  reads_++;
  device_.counters().reads++;
  signalLast();
}

// Later requests start only when a bind is done, so the key works by the time that a send can name it.
// When Soft-RoCE resends, it runs again each bind behind the lost packet, and that is fatal. So a bind is
// posted only to an empty queue, at the cost of a round trip for each advert.
void SendQueue::addBind(const Exposure& exposure) {
  bindWaits_ = true;
  exposure.describeBind(add(IBV_WR_BIND_MW, {}).request);
  if (unsignaled_ >= kSignalEvery) signalLast();
}

void SendQueue::cancelUnpostedBind() {
  for (uint32_t i = 0; i < added_ - posted_; i++) {
    ibv_send_wr& request = chain_->links[i].request;
    if (request.opcode == IBV_WR_BIND_MW) request.opcode = IBV_WR_RDMA_WRITE;
  }
}

void SendQueue::requestCompletion() {
  if (added_ != retired_ && unsignaled_ == 0) return;
  // The peer's software never sees a Write of no bytes, and no key is checked for it.
  if (added_ == posted_) add(IBV_WR_RDMA_WRITE, {});
  signalLast();
}

Chain::Link& SendQueue::nextLink() {
  if (!chain_) chain_ = device_.borrowChain();
  return chain_->links[added_ - posted_];
}

Chain::Link& SendQueue::add(ibv_wr_opcode opcode, Entry entry) {
  Chain::Link& link = nextLink();
  id_.sequence = static_cast<uint8_t>(added_);
  link.request = {};
  link.request.wr_id = std::bit_cast<uint64_t>(id_);
  link.request.opcode = opcode;
  link.request.sg_list = &link.piece;
  if (added_ != posted_) chain_->links[added_ - posted_ - 1].request.next = &link.request;
  at(added_++) = entry;
  unsignaled_++;
  return link;
}

void SendQueue::signalLast() {
  ibv_send_wr& request = chain_->links[added_ - posted_ - 1].request;
  request.send_flags |= IBV_SEND_SIGNALED;
  if (request.opcode == IBV_WR_SEND) device_.counters().signaledSends++;
  unsignaled_ = 0;
  unsignaledBytes_ = 0;
}

int SendQueue::post(ibv_qp* qp) {
  if (added_ == posted_ || (bindWaits_ && retired_ != posted_)) return 0;
  bindWaits_ = false;
  if (unsignaledBytes_ > lingeringBytes_ && !device_.mayLinger(unsignaledBytes_ - lingeringBytes_))
    signalLast();
  device_.changeLingering(std::exchange(lingeringBytes_, unsignaledBytes_), unsignaledBytes_);
  ibv_send_wr* refused = nullptr;
  const int error = lib.postSend(qp, &chain_->links[0].request, &refused);
  posted_ = added_;
  device_.counters().sendPosts++;
  device_.returnChain(std::move(chain_));
  return error;
}

std::optional<Buffer> SendQueue::complete(WorkId id) {
  for (uint32_t count = static_cast<uint8_t>(id.sequence - retired_) + 1; count > 0; count--) {
    const Entry entry = at(retired_++);
    if (entry.kind == Kind::kRead) {
      reads_--;
      return entry.buffer;  // every Read is signaled, so it is the last
    }
    if (entry.kind == Kind::kSend) sends_--;
    heldBytes_ -= entry.buffer.size;
    giveBack(entry.buffer);
  }
  return std::nullopt;
}

}  // namespace sdp::verbs
#endif
