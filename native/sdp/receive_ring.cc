#include "sdp/receive_ring.h"

#include <algorithm>
#include <cerrno>
#include <string>

#include "sdp/credits.h"

namespace sdp {
namespace {

// With fewer, the credit rules would let payload stall although the reader reads.
constexpr uint32_t kFewestBuffers = 5;

uint32_t reserveFor(uint32_t payloadSize) {
  return payloadSize > kSmallPayload ? kFewestBuffers : kSmallBufferCount;
}

}  // namespace

Failure ReceiveRing::open(QueuePair& pair) {
  pair_ = &pair;
  if (Failure failure = allocate(payloadSize_, kSmallBufferCount, account_.budget().memoryLimit, spare_)) {
    return failure;
  }
  for (const Buffer& buffer : spare_) pair.postReceive(buffer);
  spare_.clear();
  posted_ = kSmallBufferCount;
  allowance_ = uint64_t{posted_} * payloadSize_;
  return {};
}

void ReceiveRing::close() {
  release(spare_);
  account_.refund(account_.bytes());
  account_.releaseSlot();
  posted_ = outdated_ = 0;
  pair_ = nullptr;
}

uint64_t ReceiveRing::window() const {
  const bool scaled = grown() && !account_.budget().tight();
  return uint64_t{settings_.recvWindow} * (scaled ? settings_.rcvbufScale : 1);
}

void ReceiveRing::takeBack(Buffer buffer) {
  if (buffer.size == bufferSize()) return spare_.push_back(buffer);
  pair_->release(buffer);
  account_.refund(buffer.size);
}

uint32_t ReceiveRing::wantedCount(size_t unread) const {
  const uint32_t floor = Credits::forPayload((features_ & kSafeCredits) != 0) - 1;
  const uint64_t limit = window();
  if (unread >= limit) return floor;
  const uint64_t room = limit - unread;
  if (room >= uint64_t{maxCount_} * payloadSize_) return maxCount_;
  return std::clamp<uint64_t>(floor + (room + payloadSize_ - 1) / payloadSize_, kFewestBuffers, maxCount_);
}

void ReceiveRing::refill(const Inbox& inbox) {
  const uint32_t wanted = wantedCount(inbox.size());
  // Buffers in the inbox come back within this round: nothing is allocated or released in the meantime.
  const bool settled = !inbox.holdsBuffers();
  while (posted_ < wanted) {
    if (spare_.empty() && !settled) break;
    if (spare_.empty() && allocate(payloadSize_, 1, account_.budget().growthLimit(), spare_)) {
      maxCount_ = std::max(posted_, kFewestBuffers);  // asking again for every message would be slow
      break;
    }
    pair_->postReceive(spare_.back());
    spare_.pop_back();
    posted_++;
  }
  if (wanted >= kFewestBuffers) allowance_ = std::max(allowance_, uint64_t{posted_} * payloadSize_);
  if (settled && !spare_.empty()) {
    const uint32_t reserve = reserveFor(payloadSize_);
    release(spare_, reserve - std::min(reserve, posted_ - outdated_));
  }
}

ReceiveRing::Resize ReceiveRing::resize(uint32_t wanted, size_t unread) {
  resizing_ = true;
  const uint32_t size = std::clamp(wanted, kSmallPayload, settings_.maxRecvSize);
  const Budget& budget = account_.budget();
  if (size < payloadSize_ && (features_ & kShrink) != 0) {
    // Allowed past the limit, since it frees more than it takes.
    return switchTo(size, UINT64_MAX) ? Resize::kShrunk : Resize::kRefused;
  }
  // Larger buffers wouldn't help a reader that has stalled.
  const bool grow = size > payloadSize_ && unread < window() && account_.takeSlot();
  if (!grow || !switchTo(size, budget.growthLimit())) {
    if (!grown()) account_.releaseSlot();
    return Resize::kRefused;
  }
  allowance_ = std::max(allowance_, uint64_t{posted_} * payloadSize_);
  return Resize::kGrown;
}

void ReceiveRing::onAckSent() {
  resizing_ = false;
  if (!grown()) account_.releaseSlot();
}

bool ReceiveRing::switchTo(uint32_t payloadSize, uint64_t limit) {
  std::vector<Buffer> fresh;
  if (allocate(payloadSize, reserveFor(payloadSize), limit, fresh)) return false;
  release(spare_);
  spare_ = std::move(fresh);
  payloadSize_ = payloadSize;
  outdated_ = posted_;
  maxCount_ = grown() ? kMaxPostedReceives : kSmallBufferCount;
  return true;
}

// All or nothing, into an empty `buffers`.
Failure ReceiveRing::allocate(uint32_t payloadSize, uint32_t count, uint64_t limit,
                              std::vector<Buffer>& buffers) {
  const uint32_t size = payloadSize + kHeaderSize;
  if (!account_.tryCharge(uint64_t{size} * count, limit)) {
    return {Cause::kMemoryLimit, ENOBUFS,
            std::to_string(account_.budget().bytes) + " of " + std::to_string(limit) + " bytes are in use"};
  }
  buffers.reserve(count);
  while (buffers.size() < count) {
    Buffer buffer;
    if (Failure failure = pair_->allocate(size, buffer)) {
      account_.refund(uint64_t{size} * (count - buffers.size()));
      release(buffers);
      return failure;
    }
    buffers.push_back(buffer);
  }
  return {};
}

void ReceiveRing::release(std::vector<Buffer>& buffers, size_t keep) {
  for (; buffers.size() > keep; buffers.pop_back()) {
    pair_->release(buffers.back());
    account_.refund(buffers.back().size);
  }
}

}  // namespace sdp
