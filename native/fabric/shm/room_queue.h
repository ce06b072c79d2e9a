#pragma once

#include <algorithm>
#include <deque>
#include <utility>

#include "fabric/shm/arena.h"

namespace sdp::shm {

// Shares a link's arena among its connections when they want more than it holds: by deficit round robin, in
// which each sends one quantum and then goes to the back. One that sends little seldom uses its quantum up,
// so it passes those that send in bulk.
class RoomQueue {
 public:
  static constexpr int32_t kQuantum = 64 << 10;

  // One connection's standing.
  struct Turn {
    int32_t bytesLeft = kQuantum;
    bool queued = false;
  };

  RoomQueue(Region& region, Side receiver) : arena_(region, receiver) {}

  // As Arena::take(). If there is hope but no room, `slot` is named to a later admit().
  Arena::Room take(uint32_t slot, Turn& turn, uint32_t wanted) {
    if (waiting_.empty()) turn.bytesLeft = kQuantum;
    const Arena::Room room = turn.bytesLeft > 0 ? arena_.take(wanted) : Arena::Room{};
    turn.bytesLeft -= static_cast<int32_t>(room.size);
    if (room.size == 0 && !room.hopeless && !std::exchange(turn.queued, true)) waiting_.push_back(slot);
    return room;
  }

  // Calls `wake(slot)` for as many as there is room for, which starts that slot's Turn afresh. A slot may
  // have closed since. Says whether there were any.
  template <typename Wake>
  bool admit(Wake wake) {
    if (waiting_.empty()) return false;
    const size_t count = std::min<size_t>(arena_.roomForWaiters() / kQuantum, waiting_.size());
    for (size_t i = 0; i < count; i++) {
      const uint32_t slot = waiting_.front();
      waiting_.pop_front();
      wake(slot);
    }
    return count > 0;
  }

  // False if admit() has work.
  bool arm() { return waiting_.empty() || arena_.watch(); }
  bool needsTrim() const { return arena_.needsTrim(); }
  void trim() { arena_.trim(); }

 private:
  Arena arena_;
  std::deque<uint32_t> waiting_;
};

}  // namespace sdp::shm
