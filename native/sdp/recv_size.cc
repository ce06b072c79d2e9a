#include "sdp/recv_size.h"

#include <bit>

namespace sdp {

// The pools keep memory apart for each size, so a peer that chose sizes freely could make them hold a lot for
// little. It sends no more than the answer if it asked for more, but may go on sending what it asked for if
// less.
uint32_t RecvSize::sizeClassFor(uint32_t wanted) const {
  if (wanted >= settings_.maxRecvSize) return settings_.maxRecvSize;
  wanted = std::max(wanted, kSmallPayload);
  const uint32_t current = ring_.payloadSize();
  return wanted > current ? std::max(std::bit_floor(wanted), current)
                          : std::min(std::bit_ceil(wanted), current);
}

const char* RecvSize::onRequest(uint32_t wanted) {
  if (state_ == State::kAckDue) return "a second ChRcvBuf";
  const bool answersOffer = std::exchange(state_, State::kAckDue) == State::kOffered && wanted == offered_;
  const uint32_t current = ring_.payloadSize();
  const uint32_t size = sizeClassFor(wanted);
  Counters& counters = channel_.counters();
  if (size > current) {
    grow(size) ? counters.resizesGranted++ : counters.resizesRefused++;
  } else if ((size < current || answersOffer) && channel_.has(kShrink) && ring_.resize(size)) {
    if (!answersOffer) tuner_.onPeerIdle();
    counters.shrinks += size < current;
  } else {
    counters.resizesRefused++;
  }
  resizes_ += ring_.payloadSize() != current;
  return nullptr;
}

bool RecvSize::grow(uint32_t size) {
  if (channel_.pair().sharesMemory()) tuner_.useSharedMemory();
  size = tuner_.onGrowthRequest(size, ring_.payloadSize(), takesOffers());
  if (size <= ring_.payloadSize()) return false;
  return ring_.resize(size);
}

bool RecvSize::mayOfferLess() const {
  return takesOffers() && state_ != State::kOffered &&
         (ring_.large() || channel_.posted() > kSmallBufferCount);
}

void RecvSize::offer(uint32_t size) {
  // Asking for the size that they have makes the peer use up small buffers that are no longer wanted.
  const bool tooDeep =
      !ring_.large() && tuner_.depth() <= kSmallBufferCount && channel_.posted() > kSmallBufferCount;
  if (state_ == State::kSteady && takesOffers() && (size != ring_.payloadSize() || tooDeep)) {
    state_ = State::kOfferDue;
    offered_ = size;
  }
}

void RecvSize::sendAnswers() {
  if (state_ == State::kOfferDue && channel_.sendControl(Mid::kRcvBufOffer, offered_))
    state_ = State::kOffered;
  // An earlier ack would let the peer overrun a buffer of the old size.
  if (state_ != State::kAckDue || ring_.hasOutdated()) return;
  if (!channel_.sendControl(Mid::kChRcvBufAck, ring_.payloadSize())) return;
  state_ = State::kSteady;
  if (!ring_.large()) tuner_.releaseSlot();
}

}  // namespace sdp
