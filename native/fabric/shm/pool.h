#pragma once

#include <map>
#include <vector>

#include "fabric/shm/region.h"

namespace sdp::shm {

// One side's receive buffers on one link. Its books are private memory, out of the peer's reach.
// A buffer's token is its offset in the pool.
class Pool {
 public:
  Pool(Region& region, Side side) : region_(region), start_(poolStart(side)) {}

  Failure allocate(uint32_t size, Buffer& buffer);
  void release(const Buffer& buffer);

  bool untidy() const { return untidy_; }
  // Punches out the free pages.
  void tidy();

 private:
  // Each segment is cut into buffers of one stride.
  struct Segment {
    uint32_t stride = 0;  // 0 while it is free
    uint32_t inUse = 0;
  };

  struct FreeList {
    std::vector<uint32_t> offsets;  // the most recently used last
    size_t punched = 0;             // so many at the front have no pages
  };

  Failure addSegment(uint32_t stride, FreeList& list);

  Region& region_;
  uint64_t start_;
  std::vector<Segment> segments_;
  std::map<uint32_t, FreeList> freeByStride_;
  bool untidy_ = false;
};

}  // namespace sdp::shm
