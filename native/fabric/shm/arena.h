#pragma once

#include <deque>

#include "fabric/shm/region.h"

namespace sdp::shm {

// One direction's arena, as its sender sees it: a ring that holds the long messages of all a link's
// connections. So the memory in use follows the bytes on their way, and not the credits that each connection
// has been given. Where each record lies is kept in private memory. Of the shared words, the receiver can
// only lie about having finished, and so spoil its own input.
class Arena {
 public:
  struct Room {
    std::byte* message = nullptr;
    uint32_t size = 0;
    uint32_t offset = 0;
    bool hopeless = false;  // waiting would not help: parked records fill it, or the kernel has no memory
  };

  Arena(Region& region, Side receiver) : region_(region), start_(arenaStart(receiver)) {}

  // Room for a message of `wanted` bytes, or of fewer if that is still worth sending. Its size is 0 if there
  // is none.
  Room take(uint32_t wanted);
  // How much those who found no room may now take: nothing until there is a fair amount.
  uint32_t roomForWaiters();
  // Asks the receiver to post to the mailbox once there is. False if there is already.
  bool watch();

  bool needsTrim() const { return backed_ > 0; }
  // Gives back the pages that have gone unused since the last call.
  void trim();

  // The receiver's side. Null with ERANGE if no message of `length` bytes can lie at `offset`, and with
  // another errno if the arena can't be mapped.
  static std::byte* find(Region& region, Side receiver, uint32_t offset, uint32_t length);
  // Sets kParked or kDone. Says whether the sender is waiting to hear so.
  static bool mark(std::byte* message, RecordState state);

 private:
  struct Record {
    uint32_t offset;
    uint32_t size;
  };

  std::atomic_ref<RecordState> stateOf(const Record& record);
  void reclaim();
  Record nextGap(uint32_t size) const;
  Record findGap(uint32_t size, uint32_t least, bool& allParked);

  Region& region_;
  uint64_t start_;
  std::deque<Record> records_;  // the oldest first
  uint32_t used_ = 0;
  uint32_t backed_ = 0;     // so many bytes at the start have pages
  uint32_t highWater_ = 0;  // since the last trim
};

}  // namespace sdp::shm
