#include "fabric/shm/block_pool.h"

#include <algorithm>
#include <bit>

namespace sdp::shm {
namespace {

// Sizes are powers of two from 256 bytes, plus a cache line, so that a full message and its header just fit.
constexpr uint32_t kSmallestPayload = 256;
constexpr uint32_t kHeadroom = 64;

uint16_t classOf(uint32_t size) {
  const uint32_t payload = std::max(size, kSmallestPayload + kHeadroom) - kHeadroom;
  return static_cast<uint16_t>(std::bit_width((payload - 1) / kSmallestPayload));
}

uint32_t sizeOf(uint16_t sizeClass) { return (kSmallestPayload << sizeClass) + kHeadroom; }

}  // namespace

uint32_t BlockPool::add(Segment segment, uint32_t start) {
  capacity_ += segment.bytes().size() - start;
  auto place = std::ranges::find_if(regions_, [](const Region& region) { return !region.segment; });
  if (place == regions_.end()) place = regions_.emplace(place);
  *place = {.segment = std::move(segment), .start = start, .end = start};
  return static_cast<uint32_t>(place - regions_.begin());
}

size_t BlockPool::remove(uint32_t index) {
  const size_t size = std::exchange(regions_[index], {}).segment.bytes().size();
  capacity_ -= size;
  return size;
}

[[gnu::hot]] Block BlockPool::allocate(uint32_t size) {
  const uint16_t sizeClass = classOf(size);
  for (size_t index = 0; index < regions_.size(); index++) {
    Region& region = regions_[index];
    if (!region.enabled) continue;
    uint32_t offset = region.end;
    if (sizeClass < region.freeByClass.size() && !region.freeByClass[sizeClass].empty()) {
      offset = region.freeByClass[sizeClass].back();
      region.freeByClass[sizeClass].pop_back();
    } else if (region.end + sizeOf(sizeClass) <= region.segment.bytes().size()) {
      region.end += sizeOf(sizeClass);
    } else {
      continue;
    }
    region.blocks++;
    region.touched = true;
    used_ += sizeOf(sizeClass);
    return Block{offset, static_cast<uint16_t>(index), sizeClass};
  }
  return {};
}

[[gnu::hot]] void BlockPool::free(Block block) {
  Region& region = regions_[block.segment];
  used_ -= sizeOf(block.sizeClass);
  if (--region.blocks == 0) {
    // An empty segment starts afresh, and so can serve other sizes.
    region.end = region.start;
    for (std::vector<uint32_t>& offsets : region.freeByClass) offsets.clear();
    return;
  }
  if (region.freeByClass.size() <= block.sizeClass) region.freeByClass.resize(block.sizeClass + 1);
  region.freeByClass[block.sizeClass].push_back(block.offset);
}

size_t BlockPool::segmentCount() const {
  return std::ranges::count_if(regions_, [](const Region& region) { return bool(region.segment); });
}

std::vector<uint32_t> BlockPool::takeUnused() {
  std::vector<uint32_t> unused;
  for (uint32_t index = 1; index < regions_.size(); index++) {
    Region& region = regions_[index];
    if (!std::exchange(region.touched, region.blocks > 0) && region.enabled) unused.push_back(index);
  }
  return unused;
}

}  // namespace sdp::shm
