#include "fabric/shm/pool.h"

#include <algorithm>

#include "fabric/os/system_failure.h"

namespace sdp::shm {
namespace {

constexpr uint32_t kPage = 4096;

// A large buffer has its pages to itself, so that they can be punched out alone.
uint32_t strideFor(uint32_t size) {
  const uint32_t whole = kBufferPrefix + size;
  const uint32_t unit = whole < kPage ? kCacheLine : kPage;
  return (whole + unit - 1) / unit * unit;
}

}  // namespace

Failure Pool::allocate(uint32_t size, uint32_t& offset) {
  const uint32_t stride = strideFor(size);
  FreeList& list = freeByStride_[stride];
  if (list.offsets.empty()) {
    if (Failure failure = addSegment(stride, list)) return failure;
  }
  offset = list.offsets.back();
  if (list.offsets.size() <= list.punched) {
    // Short buffers are handed out in order, so most lie in a page that the one before has backed.
    const bool newPage = stride >= kPage || (offset - 1) / kPage != (offset + stride - 1) / kPage;
    if (Failure failure = newPage ? region_.back(start_ + offset, stride) : Failure{}) return failure;
  }
  list.offsets.pop_back();
  list.punched = std::min(list.punched, list.offsets.size());
  segments_[offset / kSegmentSize].inUse++;
  return {};
}

Failure Pool::addSegment(uint32_t stride, FreeList& list) {
  const size_t index = std::ranges::find(segments_, 0U, &SegmentUse::stride) - segments_.begin();
  // The last quarter is kept for new connections, and the last segment is the arena.
  if (index >= (stride < kPage ? kPoolSegments - 1 : kPoolSegments / 4 * 3)) {
    return {Cause::kMemoryLimit, ENOBUFS, "the link's 4 GiB of shared memory are in use"};
  }
  const auto first = static_cast<uint32_t>(index * kSegmentSize);
  if (region_.at(start_ + first) == nullptr) return systemFailure("mmap");
  segments_.resize(std::max(segments_.size(), index + 1));
  segments_[index].stride = stride;
  for (uint32_t i = kSegmentSize / stride; i > 0; i--) list.offsets.push_back(first + (i - 1) * stride);
  list.punched = list.offsets.size();
  return {};
}

void Pool::release(uint32_t offset) {
  SegmentUse& segment = segments_[offset / kSegmentSize];
  segment.inUse--;
  freeByStride_[segment.stride].offsets.push_back(offset);
  needsTrim_ = true;
}

void Pool::trim() {
  if (!std::exchange(needsTrim_, false)) return;
  const auto inEmptySegment = [&](uint32_t offset) { return segments_[offset / kSegmentSize].inUse == 0; };
  for (auto& [stride, list] : freeByStride_) {
    for (size_t i = list.punched; stride >= kPage && i < list.offsets.size(); i++) {
      if (!inEmptySegment(list.offsets[i])) region_.punch(start_ + list.offsets[i], stride);
    }
    std::erase_if(list.offsets, inEmptySegment);
    list.punched = list.offsets.size();
  }
  std::erase_if(freeByStride_, [](const auto& entry) { return entry.second.offsets.empty(); });
  for (size_t index = 0; index < segments_.size(); index++) {
    SegmentUse& segment = segments_[index];
    if (segment.stride == 0 || segment.inUse > 0) continue;
    region_.punch(start_ + index * kSegmentSize, kSegmentSize);
    segment.stride = 0;
  }
}

}  // namespace sdp::shm
