#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/send_queue.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "fabric/verbs/read_canary.h"

namespace sdp::verbs {
namespace {

constexpr uint32_t kLargestLeast = 64;  // of QueuePair::beginSend
constexpr uint32_t kSignalEvery = 16;
constexpr uint32_t kMostUnsignaledBytes = 512 << 10;

// The peer's software never sees a Write of no bytes. Its key must not be checked, yet some adapters refuse
// 0, which stands for the kernel's own memory. Linux's iWARP drivers use 1 too.
void describeEmptyWrite(ibv_send_wr& request) {
  request.opcode = IBV_WR_RDMA_WRITE;
  request.wr.rdma = {.remote_addr = 0, .rkey = 1};
}

}  // namespace

SendQueue::~SendQueue() {
  while (retired_ != added_) giveBack(at(retired_++).buffer);
  giveBack(begun_);
  device_.countUnreclaimed(unreclaimedBytes_, 0);
  if (smallSendBuffer_.data != nullptr) pool_.give(smallSendBuffer_);
}

Failure SendQueue::open(uint32_t inlineLimit) {
  inlineLimit_ = inlineLimit;
  if (inlineLimit_ >= kLargestLeast) return {};
  return device_.withRoom([this] { return pool_.takeForReceive(BufferPool::kSmallSize, smallSendBuffer_); });
}

void SendQueue::giveBack(Buffer buffer) {
  if (InlineSlots::isSlot(buffer)) return device_.inlineSlots().give(buffer);
  if (buffer.data != nullptr && buffer.data != smallSendBuffer_.data) pool_.give(buffer);
}

// When memory is short, a connection waits only for its own buffers. With none in flight, it sends less at a
// time.
Buffer SendQueue::findBuffer(uint32_t wanted) {
  if (heldBytes_ > 0 && heldBytes_ + wanted > maxHeldBytes_) return {};
  Buffer buffer = pool_.takeForSend(wanted);
  if (heldBytes_ > 0) return buffer;
  while (buffer.data == nullptr && wanted > BufferPool::kSmallSize) {
    wanted /= 2;
    buffer = pool_.takeForSend(wanted);
  }
  return buffer.data != nullptr ? buffer : smallSendBuffer_;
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
  begun_ = device_.inlineSlots().take();
  return {begun_.data, begunLength_};
}

void SendQueue::commit() {
  const Buffer buffer = std::exchange(begun_, {});
  Chain::Link& link = add(IBV_WR_SEND, {buffer, Kind::kSend, begunLength_});
  sends_++;
  device_.counters().sends++;
  const bool inlined = InlineSlots::isSlot(buffer);
  link.piece = {reinterpret_cast<uintptr_t>(buffer.data), begunLength_, inlined ? 0 : pool_.keyOf(buffer)};
  if (inlined) {
    link.request.send_flags = IBV_SEND_INLINE;
    device_.counters().inlineSends++;
  } else {
    heldBytes_ += buffer.size;
    unsignaledBytes_ += buffer.size;
  }
  link.request.num_sge = 1;
  if (device_.isIwarp()) {
    unconfirmed_ = true;
    // siw would complete this ahead of the Read, and lends TCP an unsignaled send's pages for as long as it
    // likes.
    if (confirming_) link.request.send_flags |= IBV_SEND_FENCE;
    if (!inlined) return signalLast();
  }
  if (unsignaled_ >= kSignalEvery || unsignaledBytes_ >= std::min(maxHeldBytes_ / 3, kMostUnsignaledBytes))
    signalLast();
}

void SendQueue::addRead(Buffer into, uint32_t length, RemoteRange from) {
  ReadCanary::plant({into.data, length});
  Chain::Link& link = add(IBV_WR_RDMA_READ, {into, Kind::kRead, length});
  link.piece = {reinterpret_cast<uintptr_t>(into.data), length, pool_.keyOf(into)};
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
    if (request.opcode == IBV_WR_BIND_MW) describeEmptyWrite(request);
  }
}

// On iWARP a send or a Write completes once TCP has taken it, and closing can still lose it. But the peer's
// adapter answers a Read, even of no bytes, only after all that came before.
void SendQueue::requestConfirmation() {
  if (std::exchange(confirming_, true)) return;
  unconfirmed_ = false;
  Chain::Link& link = add(IBV_WR_RDMA_READ, {{}, Kind::kConfirmation});
  // siw takes the length from the first piece, whatever their number. Some adapters refuse key 0.
  link.piece = {.addr = 0, .length = 0, .lkey = 1};
  link.request.num_sge = 1;
  link.request.wr.rdma.rkey = 1;
  signalLast();
}

void SendQueue::addEmptyWrite() { describeEmptyWrite(add(IBV_WR_RDMA_WRITE, {}).request); }

void SendQueue::requestCompletion() {
  if (device_.isIwarp()) return requestConfirmation();
  if (added_ != retired_ && unsignaled_ == 0) return;
  if (added_ == posted_) addEmptyWrite();
  signalLast();
}

Chain::Link& SendQueue::add(ibv_wr_opcode opcode, Entry entry) {
  if (!chain_) chain_ = device_.borrowChain();
  Chain::Link& link = chain_->links[added_ - posted_];
  id_.sequence = static_cast<uint8_t>(added_);
  link.request = {};
  link.piece = {};  // Chelsio's driver reads its length even if the request has no piece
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
  if (unsignaledBytes_ > unreclaimedBytes_ &&
      !device_.mayStayUnsignaled(unsignaledBytes_ - unreclaimedBytes_))
    signalLast();
  device_.countUnreclaimed(std::exchange(unreclaimedBytes_, unsignaledBytes_), unsignaledBytes_);
  ibv_send_wr* refused = nullptr;
  const int error = lib.postSend(qp, &chain_->links[0].request, &refused);
  posted_ = added_;
  device_.counters().sendPosts++;
  device_.returnChain(std::move(chain_));
  return error;
}

bool SendQueue::succeeded(WorkId id) {
  if (failed_) return false;
  const Entry& entry = at(retired_ + countBefore(id));
  return entry.kind != Kind::kRead || !ReadCanary::survives({entry.buffer.data, entry.length});
}

std::optional<Buffer> SendQueue::complete(WorkId id) { return retire(countBefore(id) + 1); }

// An adapter gives up on the oldest request that has no answer, so all before that one have arrived. Other
// errors prove nothing.
void SendQueue::fail(WorkId id, ibv_wc_status status) {
  if (std::exchange(failed_, true) || status != IBV_WC_RETRY_EXC_ERR) return;
  const uint32_t before = countBefore(id);
  if (before < posted_ - retired_) retire(before);
}

void SendQueue::forEachSend(const std::function<void(Bytes)>& visit) {
  for (uint32_t position = retired_; position != added_; position++) {
    const Entry& entry = at(position);
    if (entry.kind == Kind::kSend) visit({entry.buffer.data, entry.length});
  }
}

std::optional<Buffer> SendQueue::retire(uint32_t count) {
  for (; count > 0; count--) {
    const Entry entry = at(retired_++);
    if (entry.kind == Kind::kRead) {
      reads_--;
      return entry.buffer;  // every Read is signaled, so it is the last
    }
    if (entry.kind == Kind::kSend) sends_--;
    if (entry.kind == Kind::kConfirmation) confirming_ = false;
    heldBytes_ -= entry.buffer.size;
    giveBack(entry.buffer);
  }
  return std::nullopt;
}

}  // namespace sdp::verbs
#endif
