#pragma once

#include <memory>
#include <vector>

#include "fabric/os/descriptor.h"
#include "fabric/shm/layout.h"

namespace sdp::shm {

// A link's memory: a sparse memfd of sealed size, so that no access to it can fault whatever the peer does.
class Region {
 public:
  static Opened<Region> create();
  // Takes a descriptor from the peer, if it is such a file.
  static Opened<Region> adopt(Descriptor file);

  int descriptor() const { return file_.get(); }

  // Null, with errno set, if its segment can't be mapped. The pointer is good to the end of that segment.
  std::byte* at(uint64_t offset) {
    const size_t segment = offset / kSegmentSize;
    if (!segments_[segment] && !map(segment)) return nullptr;
    return segments_[segment].get() + offset % kSegmentSize;
  }

  // Gives whole pages back to the kernel, in both processes.
  void punch(uint64_t offset, uint64_t size);

 private:
  struct Unmap {
    void operator()(std::byte* segment) const;
  };

  explicit Region(Descriptor file) : file_(std::move(file)), segments_(kSegmentCount) {}
  static Opened<Region> withHeader(Descriptor file);
  bool map(size_t segment);

  Descriptor file_;
  std::vector<std::unique_ptr<std::byte, Unmap>> segments_;
};

}  // namespace sdp::shm
