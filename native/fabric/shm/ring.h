#pragma once

#include "fabric/shm/layout.h"

namespace sdp::shm {

// One side's view of a link's two rings of entries: its own, which it fills, and the peer's, which it reads.
// It also decides when a doorbell must ring. test/native/model/check verifies that no wake-up is lost.
class Ring {
 public:
  // The two have the same layout.
  void attach(const FirstSegment& own) {
    own_ = own.shared;
    ownEntries_ = own.ring.data();
    size_ = own.ring.size();
  }
  void attachPeer(const FirstSegment& peer) {
    peer_ = peer.shared;
    peerEntries_ = peer.ring.data();
  }
  bool hasPeer() const { return peer_ != nullptr; }

  // Sending. The entry to fill next, or null if the ring is full.
  Entry* reserve() {
    if (sent_ - peerTaken_ >= size_) peerTaken_ = peer_->taken.load(std::memory_order_acquire);
    return sent_ - peerTaken_ < size_ ? &ownEntries_[placeOf(sent_)] : nullptr;
  }
  // The first entry of a batch is stamped last, so that the peer sees all of the batch or none.
  void commit() {
    if (sent_ != published_) stamp(sent_);
    sent_++;
  }
  void signalOverflow() {
    own_->overflows.store(++overflows_, std::memory_order_release);
    signalled_ = true;
  }
  // Says whether the peer's doorbell must be rung.
  [[nodiscard]] bool publish() {
    if (sent_ == published_ && !signalled_) return false;
    if (sent_ != published_) stamp(published_);
    published_ = sent_;
    signalled_ = false;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const uint32_t sleep = peer_->sleep.load(std::memory_order_relaxed);
    if (sleep % 2 == 0 || sleep == rungFor_) return false;
    rungFor_ = sleep;
    return true;
  }

  // Receiving. The peer's oldest entry that has not been popped, or null.
  const Entry* front() const {
    const Entry& entry = peerEntries_[placeOf(taken_)];
    return entry.stamp.load(std::memory_order_acquire) == taken_ + 1 ? &entry : nullptr;
  }
  void pop() { own_->taken.store(++taken_, std::memory_order_release); }
  // Whether the peer has called signalOverflow() since the last time.
  bool takeOverflow() {
    const uint32_t before = peerOverflows_;
    peerOverflows_ = peer_->overflows.load(std::memory_order_acquire);
    return peerOverflows_ != before;
  }
  bool hasNews() const {
    return front() != nullptr || peer_->overflows.load(std::memory_order_relaxed) != peerOverflows_;
  }

  // Asks for the doorbell at the next news. False if there is some already.
  [[nodiscard]] bool arm() {
    if (sleep_ % 2 == 0) {
      own_->sleep.store(++sleep_, std::memory_order_relaxed);
      std::atomic_thread_fence(std::memory_order_seq_cst);
    }
    return peer_ == nullptr || !hasNews();
  }
  // How many times it has asked. It wraps.
  uint32_t sleeps() const { return (sleep_ + 1) / 2; }
  // The peer rings once for each arm(), so this must follow each ring of the doorbell.
  void disarm() {
    if (sleep_ % 2 != 0) own_->sleep.store(++sleep_, std::memory_order_relaxed);
  }

 private:
  uint32_t placeOf(uint32_t number) const { return number & (size_ - 1); }
  void stamp(uint32_t number) {
    ownEntries_[placeOf(number)].stamp.store(number + 1, std::memory_order_release);
  }

  Shared* own_ = nullptr;
  const Shared* peer_ = nullptr;
  Entry* ownEntries_ = nullptr;
  const Entry* peerEntries_ = nullptr;
  uint32_t size_ = 0;
  uint32_t sent_ = 0;
  uint32_t published_ = 0;
  uint32_t peerTaken_ = 0;
  uint32_t taken_ = 0;
  uint32_t overflows_ = 0;
  uint32_t peerOverflows_ = 0;
  uint32_t sleep_ = 0;
  uint32_t rungFor_ = 0;
  bool signalled_ = false;
};

}  // namespace sdp::shm
