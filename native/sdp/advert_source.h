#pragma once

#include <algorithm>
#include <utility>

#include "sdp/timeout.h"

namespace sdp {

// The sending half of zero copy: the program's own memory, advertised to the peer by a SrcAvail.
class AdvertSource {
 public:
  // Bounds the memory that one connection pins.
  static constexpr size_t kLargestAdvert = 4 << 20;
  // SDP wants some of the payload in the SrcAvail itself.
  static constexpr uint32_t kInlineSize = 1;

  bool open() const { return state_ != State::kNone; }
  // Returns when the peer should be asked to stop. Once that is due, it waits for a credit and not a time.
  Time onRound(Time now) {
    if (state_ == State::kAdvertised && cancelTimer_.expired(now)) state_ = State::kCancelDue;
    return state_ == State::kAdvertised ? cancelTimer_.deadline() : kNever;
  }
  bool cancelDue() const { return state_ == State::kCancelDue; }
  void onCancelSent() { state_ = State::kCancelled; }

  void onAdvertised(uint32_t size, uint32_t mseq, Time cancelAfter) {
    state_ = State::kAdvertised;
    unread_ = size - kInlineSize;
    done_ = kInlineSize;
    mseq_ = mseq;
    cancelTimer_.start(cancelAfter);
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

  // The peer can read no more, and how much it has is known only once the stream resumes.
  void onPathLost() {
    if (open()) state_ = State::kCancelled;
  }
  void onResumed(uint32_t done) {
    state_ = State::kNone;
    done_ = done;
  }
  // Of the advert that is open, or has just ended: the bytes in all, and those that the peer is known to
  // have.
  uint32_t size() const { return done_ + unread_; }
  uint32_t done() const { return done_; }

  // How much of the advertised write the peer has taken. Given once, after the advert has ended.
  size_t takeDone() { return open() ? 0 : std::exchange(done_, 0); }
  bool hasDone() const { return !open() && done_ > 0; }

  // The next bytes of the stream go as Data, however large their writes.
  void copyInstead(size_t size) { toCopy_ = size; }
  bool mustCopy() const { return toCopy_ > 0; }
  void onCopied(size_t size) { toCopy_ -= std::min(size, toCopy_); }

 private:
  enum class State : uint8_t { kNone, kAdvertised, kCancelDue, kCancelled };

  Timeout cancelTimer_;
  size_t toCopy_ = 0;
  uint32_t unread_ = 0;
  uint32_t done_ = 0;
  uint32_t mseq_ = 0;
  State state_ = State::kNone;
};

}  // namespace sdp
