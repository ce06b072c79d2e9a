#pragma once

#include <vector>

#include "fabric/shm/segment.h"

namespace sdp::shm {

// It may be none. Unlike an optional, that fits a register.
struct Block {
  explicit operator bool() const { return segment != UINT16_MAX; }

  uint32_t offset = 0;
  uint16_t segment = UINT16_MAX;
  uint16_t sizeClass = 0;
};

// Hands out the room for one side's longer messages, from that side's segments. A block is taken back on its
// own, so a reader that pauses holds up no other stream of the link.
class BlockPool {
 public:
  // Returns the segment's index. It is not used before enable(). Blocks lie from `start` on.
  uint32_t add(Segment segment, uint32_t start = 0);
  void enable(uint32_t index) { regions_[index].enabled = true; }
  // Returns its size.
  size_t remove(uint32_t index);

  // The segments with the lowest indexes fill first, so that the others can fall empty.
  Block allocate(uint32_t size);
  void free(Block block);
  std::byte* address(Block block) const { return &regions_[block.segment].segment.bytes()[block.offset]; }

  size_t capacity() const { return capacity_; }
  size_t used() const { return used_; }
  size_t segmentCount() const;
  // The segments, other than the first, that have held nothing since the last call.
  std::vector<uint32_t> takeUnused();

 private:
  struct Region {
    Segment segment;
    uint32_t start = 0;
    uint32_t end = 0;  // of what has ever been handed out since it was last empty
    uint32_t blocks = 0;
    std::vector<std::vector<uint32_t>> freeByClass{};
    bool enabled = false;
    bool touched = true;
  };

  std::vector<Region> regions_;
  size_t capacity_ = 0;
  size_t used_ = 0;
};

}  // namespace sdp::shm
