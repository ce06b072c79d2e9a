#pragma once

#include "sdp/wire.h"

namespace sdp {

// Sequence numbers, and each end's count of the buffers that the other has posted.
class Credits {
 public:
  // Payload may not spend the last credits, so control messages always get through to a stalled reader.
  static constexpr uint32_t forPayload(bool safe) { return safe ? 4 : 3; }
  static constexpr uint32_t kForControl = 2;
  static constexpr uint32_t kForUpdate = 1;

  void start(bool safe, uint32_t sequence, uint32_t peerPosted, uint32_t posted) {
    safe_ = safe;
    sent_ = acked_ = received_ = sequence;
    available_ = peerPosted;
    granted_ = posted;
  }

  uint32_t available() const { return available_; }
  bool allowPayload() const { return available_ >= forPayload(safe_); }
  // What the peer may still spend, as far as this end knows.
  uint32_t granted() const { return granted_; }
  uint32_t lastSent() const { return sent_; }
  uint32_t lastAcknowledged() const { return acked_; }
  uint32_t lastReceived() const { return received_; }

  Header spend(Mid mid, uint32_t length, uint32_t posted) {
    available_--;
    granted_ = posted;
    return {mid, static_cast<uint16_t>(posted), length, ++sent_, received_};
  }

  // False for a gap, or for counts that no honest peer could send.
  [[nodiscard]] bool receive(const Header& header) {
    const uint32_t unacked = sent_ - header.mseqAck;
    if (header.mseq != received_ + 1 || unacked > sent_ - acked_ || unacked > header.bufs) return false;
    received_ = header.mseq;
    acked_ = header.mseqAck;
    available_ = header.bufs - unacked;
    if (granted_ > 0) granted_--;
    lastWasUpdate_ = header.mid == Mid::kData && header.length == kHeaderSize;
    return true;
  }

  bool updateDue(uint32_t posted) const {
    if (posted <= granted_) return false;
    // A deep ring can wait for half of it to be spent, which keeps updates under one message in eight.
    const bool muchSpent = posted > 8 ? 2 * granted_ < posted : granted_ + granted_ / 2 < posted;
    if (safe_) return granted_ <= 1 || (posted >= 5 && (granted_ <= 3 || muchSpent));
    // By the kernels' rule, two stalled readers answer each other's updates for ever.
    if (posted <= 3 && lastWasUpdate_) return granted_ == 0;
    return granted_ <= 2 || muchSpent;
  }

 private:
  uint32_t sent_ = 0;
  uint32_t acked_ = 0;
  uint32_t received_ = 0;
  uint32_t available_ = 0;
  uint32_t granted_ = 0;
  bool safe_ = true;
  bool lastWasUpdate_ = false;
};

}  // namespace sdp
