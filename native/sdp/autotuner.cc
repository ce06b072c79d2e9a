#include "sdp/autotuner.h"

#include <bit>

namespace sdp {
namespace {

// The bytes in flight over all the connections whose readers keep up. More would fall out of the CPU's cache.
constexpr uint64_t kWorkingSet = 32 << 20;
// Less than this in a turn would cost more in callbacks than it saves in cache misses.
constexpr uint64_t kSmallestShare = 64 << 10;
// Three buffers always lie idle, for control messages, so a share is cut into several more than that. Where
// an idle buffer takes no memory, one may be larger than the share.
constexpr uint64_t kBuffersPerShare = 8;
constexpr uint32_t kFirstLargeDepth = 11;
constexpr uint32_t kReviewsUntilIdle = 5;

}  // namespace

[[gnu::hot]] uint64_t Autotuner::busyShare() const {
  return std::min(budget_.fairShare(), std::max(budget_.perClaimant(kWorkingSet), kSmallestShare));
}

// A reader that is only a little behind gains nothing from a long queue. One that has stalled may be waiting
// for its own writes, which TCP's buffers would have let finish.
[[gnu::hot]] uint64_t Autotuner::window() const {
  if (peerClosing_) return 2 * fullWindow();
  if (!scaled_ || budget_.tight()) return settings_.recvWindow;
  const uint64_t share = reader_ == Reader::kStalled ? budget_.fairShare() : busyShare();
  return std::clamp<uint64_t>(share, settings_.recvWindow, fullWindow());
}

uint64_t Autotuner::room(size_t unread) const {
  const uint64_t limit = window();
  const uint64_t left = limit - std::min<uint64_t>(limit, unread);
  return claim_ ? std::min(left, std::max<uint64_t>(busyShare(), 1)) : left;
}

uint32_t Autotuner::affordableSize() const {
  const uint64_t most = sharesMemory_ ? 2 * busyShare() : busyShare() / kBuffersPerShare;
  return most >= wantedSize_ ? wantedSize_ : std::max<uint32_t>(std::bit_floor(most), kSmallPayload);
}

void Autotuner::setGrowth(Growth growth) {
  growth_ = growth;
  if (growth != Growth::kWaiting) slotWaiter_.leave();
  growth != Growth::kUnwanted || scaled_ ? void(claim_.join()) : claim_.leave();
}

uint32_t Autotuner::onGrowthRequest(uint32_t wanted, uint32_t current, bool mayWait) {
  wantedSize_ = std::max(wantedSize_, wanted);
  idleReviews_ = 0;
  if (growth_ == Growth::kYielded) return current;
  setGrowth(Growth::kSettled);
  const uint32_t size = std::min(tryToGrow(current), wanted);
  if (!mayWait || budget_.maxLargeSockets == 0) setGrowth(Growth::kSettled);
  return size;
}

uint32_t Autotuner::tryToGrow(uint32_t current) {
  const uint32_t size = affordableSize();
  const bool affordable = size > current && !budget_.tight();
  if (affordable && slot_.join(budget_.maxLargeSockets)) {
    setGrowth(Growth::kSettled);
    return size;
  }
  if (current == kSmallPayload && wantedSize_ > current) setGrowth(Growth::kWaiting);
  affordable ? void(slotWaiter_.join()) : slotWaiter_.leave();
  return current;
}

void Autotuner::onShortage(uint32_t posted) {
  // The depth drops to what could be had, or each later message would try the failed allocation again.
  depth_ = std::clamp(posted, kFewestBuffers, depth_);
  arrivedAtDepth_ = 0;
  if (growth_ != Growth::kUnwanted) setGrowth(Growth::kSettled);
}

void Autotuner::onResized(uint32_t size, uint32_t before) {
  const uint32_t largeDepth = sharesMemory_ ? kMaxPostedReceives : kFirstLargeDepth;
  depth_ = size > kSmallPayload ? largeDepth : kSmallBufferCount;
  arrivedAtDepth_ = 0;
  if (before == kSmallPayload) reviewsWithSlot_ = 0;
  scaled_ = scaled_ || size > kSmallPayload;
}

void Autotuner::onPeerIdle() {
  wantedSize_ = kSmallPayload;
  setGrowth(Growth::kUnwanted);
}

void Autotuner::onAdvertOpen() {
  if (scaled_ || budget_.maxLargeSockets == 0) return;
  scaled_ = true;
  claim_.join();
}

void Autotuner::onPayload(uint32_t size, uint32_t bufferSize, bool spentAll) {
  arrived_ += size;
  arrivedAtDepth_ += size;
  // A connection that has to wait for a slot gets its share in many small buffers.
  if (bufferSize == kSmallPayload && !slotWaiter_ && growth_ != Growth::kYielded) return;
  // Across a network the peer can be short of credits while this end thinks that it has some, so speed counts
  // too.
  if (arrivedAtDepth_ < uint64_t{bufferSize} * (spentAll ? depth_ / 3 : 2 * depth_)) return;
  depth_ = std::min(2 * depth_, kMaxPostedReceives);
  arrivedAtDepth_ = 0;
}

void Autotuner::onReaderCaughtUp(uint32_t bufferSize) {
  reader_ = Reader::kKeepingUp;
  if (!scaled_ || bufferSize > kSmallPayload || growth_ >= Growth::kWaiting) return;
  scaled_ = false;
  setGrowth(growth_);
}

void Autotuner::onPathLost() {
  onPeerIdle();
  depth_ = kSmallBufferCount;
  slot_.leave();
}

void Autotuner::close() {
  scaled_ = false;
  setGrowth(Growth::kUnwanted);
  slot_.leave();
}

uint32_t Autotuner::review(uint32_t bufferSize, size_t unread) {
  const uint64_t arrived = std::exchange(arrived_, 0);
  arrivedAtDepth_ = 0;
  if (isNearlyFull(unread) && reader_ != Reader::kStalled)
    reader_ = reader_ == Reader::kBehind ? Reader::kStalled : Reader::kBehind;
  const bool full = reader_ == Reader::kStalled && isNearlyFull(unread);
  const bool idle = arrived == 0 && !isNearlyFull(unread);
  idleReviews_ = idle ? idleReviews_ + 1 : 0;
  // On shared memory a credit costs nothing, and a burst of short messages needs many.
  if (!sharesMemory_ && arrived < uint64_t{bufferSize} * depth_ / 4)
    depth_ = std::max(depth_ / 2, std::min(depth_, kSmallBufferCount));
  // Large buffers are no use to a stalled reader whose window is already open.
  // On shared memory the peer may only be waiting its turn, and says for itself when it is idle.
  const bool mayBeWaiting = sharesMemory_ && bufferSize > kSmallPayload;
  if ((idleReviews_ >= kReviewsUntilIdle && !mayBeWaiting) || (full && scaled_)) onPeerIdle();
  if (unread == 0) onReaderCaughtUp(bufferSize);

  if (growth_ == Growth::kUnwanted) return kSmallPayload;
  if (bufferSize > kSmallPayload) return reviewLarge(bufferSize, idle);
  if (growth_ == Growth::kYielded) {
    setGrowth(Growth::kWaiting);
    return bufferSize;
  }
  if (growth_ == Growth::kWaiting && !idle) return tryToGrow(bufferSize);
  slotWaiter_.leave();
  return bufferSize;
}

uint32_t Autotuner::reviewLarge(uint32_t current, bool idle) {
  if (idle && (budget_.tight() || budget_.slotsContended())) return kSmallPayload;
  // Connections take turns with the slots, so that none starves. This one has had a whole interval by now.
  if (++reviewsWithSlot_ > 1 && budget_.slotsContended() && reader_ != Reader::kStalled) {
    setGrowth(Growth::kYielded);
    return kSmallPayload;
  }
  const uint32_t size = affordableSize();
  // Credits for shared memory are not in the budget, so they are withdrawn when it is short.
  if (sharesMemory_ && budget_.tight()) return kSmallPayload;
  if (size >= current / 2 && size > kSmallPayload) return current;
  return budget_.tight() ? kSmallPayload : size;
}

Time Autotuner::nextReview(size_t unread) const {
  if (!claim_) return kNever;
  if (!isNearlyFull(unread)) return growth_ == Growth::kUnwanted ? kNever : kReviewInterval;
  if (reader_ != Reader::kStalled) return kReviewInterval;
  const bool mayWiden = growth_ != Growth::kUnwanted || window() < fullWindow();
  return mayWiden ? kSlowReviewInterval : kNever;
}

}  // namespace sdp
