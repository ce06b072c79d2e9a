#pragma once

#include <algorithm>
#include <optional>

#include "sdp/settings.h"

namespace sdp {

// The sender's half of slow start: how much payload fits the peer's buffers, and when to ask for another
// size.
class SendSize {
 public:
  // Where large buffers cost the peer nothing, there is no need to prove the need for them first.
  void start(uint32_t peerBufferSize, bool growthIsFree) {
    limit_ = first_ = usable(peerBufferSize - kHeaderSize);
    if (growthIsFree) first_ = std::min(first_, kSmallPayload);
    growthIsFree_ = growthIsFree;
    sinceRequest_ = growthIsFree ? kShortestInterval : 0;
  }

  uint32_t limit() const { return limit_; }
  bool large() const { return limit_ > first_; }
  bool shrinking() const { return state_ == State::kShrinking; }
  bool asking() const { return state_ == State::kGrowing || shrinking(); }

  void onPayloadSent() { sinceRequest_++; }
  // So many bytes went another way, for want of credits.
  void onOverflow(size_t size) { sinceRequest_ += 1 + size / limit_; }
  // The rest of a large write must go as Data after all.
  void onAdvertDeclined() { sinceRequest_ += kShortestInterval; }
  // The program has sent nothing for a while.
  void onIdle() {
    if (large()) onOffer(first_);
  }
  // One that crosses a request is dropped, and the peer takes that request for the answer.
  void onOffer(uint32_t size) {
    if (asking()) return;
    state_ = State::kRequestDue;
    proposed_ = std::max(usable(size), first_);
  }

  // The size to put in a ChRcvBuf now, if any.
  std::optional<uint32_t> requestDue(bool starved, uint32_t largest) const {
    if (state_ == State::kRequestDue) return std::min(proposed_, std::max(largest, limit_));
    const bool grow = starved && state_ == State::kSteady && limit_ < largest && sinceRequest_ > interval_;
    return grow ? std::optional(largest) : std::nullopt;
  }

  void onRequestSent(uint32_t size) {
    state_ = size <= limit_ ? State::kShrinking : State::kGrowing;
    limit_ = std::min(limit_, size);
    sinceRequest_ = 0;
    fillersLeft_ = kMaxPostedReceives;
  }

  // A posted buffer can only be used up, so the ack may wait on empty messages from here.
  bool fillerDue() const { return asking() && fillersLeft_ > 0; }
  void onFillerSent() { fillersLeft_--; }

  // False if nothing was asked.
  [[nodiscard]] bool onAck(uint32_t size) {
    if (!asking()) return false;
    const bool refused = state_ == State::kGrowing && size <= limit_;
    interval_ = refused ? std::min(2 * interval_, kLongestInterval) : kShortestInterval;
    if (growthIsFree_ && !refused) sinceRequest_ = kShortestInterval;
    limit_ = std::max(limit_, usable(size));
    state_ = State::kSteady;
    return true;
  }

 private:
  enum class State : uint8_t { kSteady, kRequestDue, kGrowing, kShrinking };

  // Messages with payload between two requests. Each refusal doubles it.
  static constexpr uint32_t kShortestInterval = 16;
  static constexpr uint32_t kLongestInterval = 256;

  static uint32_t usable(uint32_t size) { return std::min(size, kMaxBufferSize - kHeaderSize); }

  uint64_t sinceRequest_ = 0;
  uint32_t limit_ = 0;
  uint32_t first_ = 0;
  uint32_t proposed_ = 0;
  uint32_t interval_ = kShortestInterval;
  uint32_t fillersLeft_ = 0;
  State state_ = State::kSteady;
  bool growthIsFree_ = false;
};

}  // namespace sdp
