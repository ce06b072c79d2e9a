#pragma once

#include <algorithm>
#include <utility>

#include "sdp/settings.h"

namespace sdp {

// The sending half of zero copy: the program's own memory, lent to the peer by a SrcAvail.
class AdvertSource {
 public:
  // Bounds the memory that one connection pins.
  static constexpr size_t kLargestAdvert = 4 << 20;
  // SDP wants some of the payload in the SrcAvail itself.
  static constexpr uint32_t kInlineSize = 1;

  bool open() const { return state_ != State::kNone; }
  Time deadline() const { return state_ == State::kLent ? cancelAt_ : kNever; }
  bool cancelDue(Time now) const { return now >= deadline(); }
  void onCancelSent() { state_ = State::kCancelled; }

  void onLent(uint32_t size, uint32_t mseq, Time cancelAt) {
    state_ = State::kLent;
    unread_ = size - kInlineSize;
    done_ = kInlineSize;
    mseq_ = mseq;
    cancelAt_ = cancelAt;
  }

  // Whether a RdmaRdCompl or SendSm answers this advert, and not an earlier one.
  bool concerns(const Header& header) const { return open() && !isAfter(mseq_, header.mseqAck); }

  // False if the peer claims more than there was.
  [[nodiscard]] bool onReadReport(uint32_t size) {
    if (size > unread_) return false;
    unread_ -= size;
    done_ += size;
    if (unread_ == 0) state_ = State::kNone;
    return true;
  }

  void onSendSm() {
    state_ = State::kNone;
    copyInstead(unread_);
  }

  // How much of the lent write the peer has taken. Given once, after the advert has ended.
  size_t takeDone() { return open() ? 0 : std::exchange(done_, 0); }
  bool hasDone() const { return !open() && done_ > 0; }

  // The next bytes of the stream go as Data, however large their writes.
  void copyInstead(size_t size) { toCopy_ = size; }
  bool mustCopy() const { return toCopy_ > 0; }
  void onCopied(size_t size) { toCopy_ -= std::min(size, toCopy_); }

 private:
  enum class State : uint8_t { kNone, kLent, kCancelled };

  Time cancelAt_{};
  size_t toCopy_ = 0;
  uint32_t unread_ = 0;
  uint32_t done_ = 0;
  uint32_t mseq_ = 0;
  State state_ = State::kNone;
};

}  // namespace sdp
