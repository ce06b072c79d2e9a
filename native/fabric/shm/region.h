#pragma once

#include <cerrno>
#include <memory>
#include <vector>

#include "fabric/os/descriptor.h"
#include "fabric/shm/layout.h"
#include "fabric/shm/segment.h"

namespace sdp::shm {

inline Failure noSharedMemory() {
  return {Cause::kSystem, ENOBUFS, "the kernel has no memory for a shared page"};
}

// A link's memory: a sparse memfd of sealed size, mapped a segment at a time.
class Region {
 public:
  // For the client.
  static Opened<Region> create();
  // For the server: takes the client's descriptor, if it is such a file.
  static Opened<Region> adopt(Descriptor file);

  int descriptor() const { return file_.get(); }

  // Null, with errno set, if its segment can't be mapped. The pointer is good to the end of that segment.
  std::byte* at(uint64_t offset) {
    const size_t segment = offset / kSegmentSize;
    if (!segments_[segment] && !map(segment)) return nullptr;
    return segments_[segment]->data() + offset % kSegmentSize;
  }

  // Whether an access has hit a page that the kernel could not back. Since then, writes may have gone
  // nowhere.
  bool faulted() const { return faulted_.load(std::memory_order_relaxed); }

  // Allocates pages now, so that a lack of memory fails one connection rather than faulting the whole link.
  Failure back(uint64_t offset, uint64_t size);
  // Gives whole pages back to the kernel, in both processes.
  void punch(uint64_t offset, uint64_t size);

 private:
  Region(Descriptor file, Side side) : file_(std::move(file)), side_(side), segments_(kSegmentCount) {}
  static Opened<Region> withHeader(Descriptor file, Side side);
  bool map(size_t segment);

  Descriptor file_;
  Side side_;
  std::atomic<bool> faulted_ = false;
  std::vector<std::unique_ptr<Segment>> segments_;
};

}  // namespace sdp::shm
