#pragma once

#include "sdp/receive_ring.h"

namespace sdp {

// The receiver's side of a change of buffer size. Only the sender can make one, by ChRcvBuf, since it must
// stop sending large messages and use up the old buffers. So a receiver that wants one offers a size to ask
// for.
class RecvSize {
 public:
  RecvSize(Channel& channel, ReceiveRing& ring, Autotuner& tuner, const Settings& settings)
      : channel_(channel), ring_(ring), tuner_(tuner), settings_(settings) {}

  uint32_t resizes() const { return resizes_; }

  // Returns the rule that the peer broke, or null.
  const char* onRequest(uint32_t wanted);
  // Offers `size`, if the peer understands offers and one would change anything.
  void offer(uint32_t size);
  // Whether the ring is more than an idle connection should keep, and an offer could mend that.
  bool mayOfferLess() const;
  void sendAnswers();
  void onPathLost() { state_ = State::kSteady; }
  // False if the buffers stay as they are.
  bool grow(uint32_t size);

 private:
  enum class State : uint8_t { kSteady, kOfferDue, kOffered, kAckDue };

  bool takesOffers() const {
    return channel_.has(kResizeOffer) && channel_.has(kShrink) && channel_.has(kSafeCredits);
  }
  uint32_t sizeClassFor(uint32_t wanted) const;

  Channel& channel_;
  ReceiveRing& ring_;
  Autotuner& tuner_;
  const Settings& settings_;
  uint32_t offered_ = 0;
  uint32_t resizes_ = 0;
  State state_ = State::kSteady;
};

}  // namespace sdp
