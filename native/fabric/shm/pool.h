#pragma once

#include <map>
#include <vector>

#include "fabric/shm/region.h"

namespace sdp::shm {

// One side's receive buffers on one link. Its free lists are in private memory, out of the peer's reach.
// A buffer is named by its offset in the pool.
class Pool {
 public:
  Pool(Region& region, Side side) : region_(region), start_(poolStart(side)) {}

  Failure allocate(uint32_t size, uint32_t& offset);
  void release(uint32_t offset);
  // Where its message goes, and how long that may be.
  std::byte* at(uint32_t offset) { return region_.at(start_ + offset) + kBufferPrefix; }
  uint32_t capacityAt(uint32_t offset) const {
    return segments_[offset / kSegmentSize].stride - kBufferPrefix;
  }

  bool needsTrim() const { return needsTrim_; }
  // Punches out the free pages.
  void trim();

 private:
  // Each segment is cut into buffers of one stride.
  struct SegmentUse {
    uint32_t stride = 0;  // 0 while it is free
    uint32_t inUse = 0;
  };

  struct FreeList {
    std::vector<uint32_t> offsets;  // the most recently used last
    size_t punched = 0;             // so many at the front may have no pages
  };

  Failure addSegment(uint32_t stride, FreeList& list);

  Region& region_;
  uint64_t start_;
  std::vector<SegmentUse> segments_;
  std::map<uint32_t, FreeList> freeByStride_;
  bool needsTrim_ = false;
};

}  // namespace sdp::shm
