#pragma once

#include "fabric/budget.h"
#include "sdp/settings.h"

namespace sdp {

// Decides how much memory one connection should have for receiving: its window, and the size and number of
// its buffers. A connection gets what it is seen to use, up to an equal share of what the process has. The
// shares follow the number of connections that want one, so memory passes to newcomers with no one to hand it
// over.
//
// Large buffers need one of the process's `maxLargeSockets` slots. Growth says where the connection stands:
//
//   Growth     Left when                                           For
//   kUnwanted  the peer asks for larger buffers                    kSettled, or kWaiting if there is no room
//   kWaiting   a review finds a slot and the budget for it         kSettled
//   kSettled   others wait, and it has had its slot for a while    kYielded
//   kYielded   the next review comes                               kWaiting
//   any        the peer falls idle, or the reader's window is full kUnwanted
//
// Reader moves one step on at each review that finds the window nearly full, and back to the start once all
// has been read.
class Autotuner {
 public:
  // How often review() wants calling while the connection is busy.
  static constexpr Time kReviewInterval = std::chrono::milliseconds(200);

  Autotuner(Budget& budget, const Settings& settings)
      : budget_(budget),
        settings_(settings),
        claim_(budget.claimants),
        slot_(budget.largeSockets),
        slotWaiter_(budget.slotWaiters) {}

  // Its buffers take memory only while they hold something: see QueuePair::sharesMemory().
  void useSharedMemory() { sharesMemory_ = true; }

  // How many unread bytes stall the writer.
  uint64_t window() const;
  bool isNearlyFull(size_t unread) const { return unread >= window() - window() / 4; }
  // How many more bytes may be on their way, and in at most how many buffers.
  uint64_t room(size_t unread) const;
  uint32_t depth() const { return depth_; }

  // The peer wants buffers of `wanted` bytes. Returns the size to try, which is above `current` only with a
  // slot. `mayWait` says that the peer can be offered a size later.
  uint32_t onGrowthRequest(uint32_t wanted, uint32_t current, bool mayWait);
  // The buffers could not be had.
  void onShortage(uint32_t posted);
  // New buffers have the size `size`, in place of `before`.
  void onResized(uint32_t size, uint32_t before);
  // No buffer larger than the first ones is left.
  void releaseSlot() { slot_.leave(); }
  void onPeerIdle();
  // A write that is large enough for zero copy needs the window of large buffers, though not the buffers.
  void onAdvertOpen();
  // The peer's program has let go. What it had accepted would be safe in a kernel's hands, so it gets room
  // here.
  void onPeerClosing() { peerClosing_ = true; }
  bool peerClosing() const { return peerClosing_; }
  // `spentAll` says that the peer had no credit left for more.
  void onPayload(uint32_t size, uint32_t bufferSize, bool spentAll);
  void onReaderCaughtUp(uint32_t bufferSize);
  // The buffers start small again, but the window stays, as its unread bytes do.
  void onPathLost();
  void close();

  // Whether there has been anything to review since the last time.
  bool wantsReview() const { return claim_ && arrived_ > 0; }
  // Looks back over an interval. Returns the size that the buffers should now have.
  uint32_t review(uint32_t bufferSize, size_t unread);
  // Whether to review again although nothing more arrives: soon, at leisure, or never.
  Time nextReview(size_t unread) const;
  // It is waiting for what only other connections can give up.
  static constexpr Time kSlowReviewInterval = std::chrono::seconds(1);

 private:
  enum class Growth : uint8_t { kUnwanted, kSettled, kWaiting, kYielded };
  enum class Reader : uint8_t { kKeepingUp, kBehind, kStalled };

  uint64_t fullWindow() const { return uint64_t{settings_.recvWindow} * settings_.rcvbufScale; }
  uint64_t busyShare() const;
  uint32_t affordableSize() const;
  uint32_t tryToGrow(uint32_t current);
  uint32_t reviewLarge(uint32_t current, bool idle);
  void setGrowth(Growth growth);

  Budget& budget_;
  const Settings& settings_;
  Membership claim_;
  Membership slot_;
  Membership slotWaiter_;
  uint64_t arrived_ = 0;         // since the last review
  uint64_t arrivedAtDepth_ = 0;  // the same, and since the depth last changed
  uint32_t wantedSize_ = kSmallPayload;
  uint32_t depth_ = kSmallBufferCount;
  uint32_t idleReviews_ = 0;
  uint32_t reviewsWithSlot_ = 0;
  Growth growth_ = Growth::kUnwanted;
  Reader reader_ = Reader::kKeepingUp;
  bool scaled_ = false;  // the window is multiplied: from growth until the buffers are small and all is read
  bool peerClosing_ = false;
  bool sharesMemory_ = false;
};

}  // namespace sdp
