#include "sdp/receive_ring.h"

#include <algorithm>
#include <cerrno>
#include <string>

namespace sdp {
namespace {

constexpr uint64_t kSmallRingBytes = kSmallBufferCount * (kSmallPayload + kHeaderSize);

uint32_t reserveFor(uint32_t payloadSize) {
  return payloadSize > kSmallPayload ? kFewestBuffers : kSmallBufferCount;
}

}  // namespace

uint64_t ReceiveRing::costOf(uint32_t bufferSize) const {
  return bufferSize > kSmallBufferSize && channel_.pair().sharesMemory() ? kSmallBufferSize : bufferSize;
}

Failure ReceiveRing::open() {
  if (Failure failure = allocate(payloadSize_, kSmallBufferCount, account_.budget().memoryLimit, spare_)) {
    return failure;
  }
  for (const Buffer& buffer : spare_) channel_.postReceive(buffer);
  spare_.clear();
  allowance_ = uint64_t{channel_.posted()} * payloadSize_;
  return {};
}

void ReceiveRing::close() {
  release(spare_);
  account_.refund(account_.bytes());
  outdated_ = 0;
}

void ReceiveRing::suspend() {
  close();
  account_.charge(kSmallRingBytes);
  payloadSize_ = kSmallPayload;
  allowance_ = 0;
}

Failure ReceiveRing::reopen(const Inbox& inbox) {
  account_.refund(kSmallRingBytes);
  if (Failure failure = allocate(payloadSize_, kSmallBufferCount, UINT64_MAX, spare_)) return failure;
  refill(inbox);
  return {};
}

[[gnu::hot]] void ReceiveRing::takeBack(Buffer buffer) {
  channel_.pair().discardMessage(buffer);
  if (buffer.size == payloadSize_ + kHeaderSize) return spare_.push_back(buffer);
  channel_.pair().release(buffer);
  account_.refund(costOf(buffer.size));
}

[[gnu::hot]] uint32_t ReceiveRing::wantedCount(size_t unread) const {
  const uint32_t floor = Credits::forPayload(channel_.has(kSafeCredits)) - 1;
  const uint64_t room = tuner_.room(unread);
  if (room == 0) return floor;
  const uint32_t most = tuner_.depth();
  if (room >= uint64_t{most} * payloadSize_) return most;
  return std::clamp<uint64_t>(floor + (room + payloadSize_ - 1) / payloadSize_, kFewestBuffers, most);
}

[[gnu::hot]] void ReceiveRing::refill(const Inbox& inbox) {
  // A window that has closed opens again only by a quarter or more, or each message would need an update.
  windowClosed_ =
      !inbox.empty() && (windowClosed_ ? tuner_.isNearlyFull(inbox.size()) : inbox.size() >= tuner_.window());
  const uint32_t wanted = wantedCount(windowClosed_ ? SIZE_MAX : inbox.size());
  // These come back as soon as the program has had its turn, so none is allocated or freed on their account.
  const size_t returning = inbox.newBuffers();
  while (channel_.posted() < wanted) {
    if (spare_.empty() && channel_.posted() + returning >= wanted) break;
    if (spare_.empty() && allocate(payloadSize_, 1, account_.budget().growthLimit(), spare_)) {
      tuner_.onShortage(channel_.posted() + returning);
      break;
    }
    channel_.postReceive(spare_.back());
    spare_.pop_back();
  }
  if (wanted >= kFewestBuffers) allowance_ = std::max(allowance_, uint64_t{channel_.posted()} * payloadSize_);
  if (spare_.empty()) return;
  const uint32_t needed = std::max(reserveFor(payloadSize_), returning > 0 ? depth() : 0);
  release(spare_, needed - std::min(needed, channel_.posted() - outdated_));
}

bool ReceiveRing::resize(uint32_t payloadSize) {
  const bool wasLarge = large();
  const bool becomesLarge = payloadSize > kSmallPayload;
  if (payloadSize != payloadSize_) {
    const Budget& budget = account_.budget();
    const uint64_t limit = !becomesLarge                ? UINT64_MAX
                           : payloadSize < payloadSize_ ? budget.memoryLimit.load()
                                                        : budget.growthLimit();
    // While it is large it holds the budget for a small ring as well, or a full budget could never be
    // relieved.
    if (!wasLarge && !account_.tryCharge(kSmallRingBytes, limit)) return false;
    std::vector<Buffer> fresh;
    const bool refused = static_cast<bool>(allocate(payloadSize, reserveFor(payloadSize), limit, fresh));
    if (refused ? !wasLarge : !becomesLarge) account_.refund(kSmallRingBytes);
    if (refused) return false;
    release(spare_);
    spare_ = std::move(fresh);
    allowance_ = std::max(allowance_, uint64_t{channel_.posted()} * payloadSize);
  }
  tuner_.onResized(payloadSize, std::exchange(payloadSize_, payloadSize));
  outdated_ = channel_.posted();
  return true;
}

// All or nothing, into an empty `buffers`.
Failure ReceiveRing::allocate(uint32_t payloadSize, uint32_t count, uint64_t limit,
                              std::vector<Buffer>& buffers) {
  const uint32_t size = payloadSize + kHeaderSize;
  if (!account_.tryCharge(costOf(size) * count, limit)) {
    return {Cause::kMemoryLimit, ENOBUFS,
            std::to_string(account_.budget().bytes) + " of " + std::to_string(limit) + " bytes are in use"};
  }
  buffers.reserve(count);
  while (buffers.size() < count) {
    Buffer buffer;
    if (Failure failure = channel_.pair().allocate(size, buffer)) {
      account_.refund(costOf(size) * (count - buffers.size()));
      release(buffers);
      return failure;
    }
    buffers.push_back(buffer);
  }
  return {};
}

void ReceiveRing::release(std::vector<Buffer>& buffers, size_t keep) {
  for (; buffers.size() > keep; buffers.pop_back()) {
    channel_.pair().release(buffers.back());
    account_.refund(costOf(buffers.back().size));
  }
}

}  // namespace sdp
