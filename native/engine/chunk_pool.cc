#include "engine/chunk_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace sdp::engine {
namespace {

// V8 collects when 32 MiB of young chunks have built up, and the blocks come back a moment later.
constexpr uint64_t kMostBytes = 36 << 20;

// It lies just before each block.
struct alignas(64) Label {
  size_t sizeClass;
  uint64_t interval;
};

constexpr std::align_val_t kAlignment{alignof(Label)};

// One call costs far less than a fault for each page. Before Linux 5.14 it fails, and the faults do the work.
void populate(void* memory, size_t size) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
  const size_t intoPage = reinterpret_cast<uintptr_t>(memory) % getpagesize();
  madvise(static_cast<std::byte*>(memory) - intoPage, intoPage + size, kPopulateWrite);
}

Label& labelOf(std::byte* block) { return reinterpret_cast<Label*>(block)[-1]; }

}  // namespace

MutableBytes ChunkPool::take(size_t size) {
  const size_t sizeClass = std::ranges::lower_bound(kSizes, size) - kSizes.begin();
  if (sizeClass == kSizes.size()) return {};
  const uint32_t capacity = kSizes[sizeClass];
  FreeList& list = free_[sizeClass];
  if (list.blocks.empty()) {
    // Connections come first.
    const uint64_t limit = account_.budget().growthLimit() / 2;
    if (account_.bytes() + capacity > std::min(kMostBytes, limit / 2) || !account_.tryCharge(capacity, limit))
      return {};
    void* memory = ::operator new(sizeof(Label) + capacity, kAlignment, std::nothrow);
    if (memory == nullptr) {
      account_.refund(capacity);
      return {};
    }
    populate(memory, sizeof(Label) + size);
    list.blocks.push_back(reinterpret_cast<std::byte*>(new (memory) Label{sizeClass, 0} + 1));
  }
  std::byte* block = list.blocks.back();
  list.blocks.pop_back();
  list.unused = std::min(list.unused, list.blocks.size());
  labelOf(block).interval = interval_;
  taken_[interval_ % 2] += capacity;
  return {block, size};
}

void ChunkPool::giveBack(std::byte* block) {
  const auto [sizeClass, interval] = labelOf(block);
  if (interval + 1 < interval_) return free(block);
  taken_[interval % 2] -= kSizes[sizeClass];
  free_[sizeClass].blocks.push_back(block);
}

void ChunkPool::free(std::byte* block) { ::operator delete(&labelOf(block), kAlignment); }

void ChunkPool::trim() {
  account_.refund(std::exchange(taken_[++interval_ % 2], 0));
  for (size_t i = 0; i < kSizes.size(); i++) {
    auto& [blocks, unused] = free_[i];
    const auto firstKept = blocks.begin() + static_cast<ptrdiff_t>(unused);
    std::for_each(blocks.begin(), firstKept, free);
    blocks.erase(blocks.begin(), firstKept);
    account_.refund(uint64_t{kSizes[i]} * unused);
    unused = blocks.size();
  }
}

void ChunkPool::releaseAll() {
  trim();
  trim();
}

}  // namespace sdp::engine
