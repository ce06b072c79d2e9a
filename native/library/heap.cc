#include "library/heap.h"

#include <sched.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <new>
#include <utility>

namespace sdp::library {
namespace {

// Each block is a power of two long, and begins with this.
struct alignas(16) Block {
  size_t size;
  Block* nextFree;
};

constexpr size_t kLargestKept = 32 << 10;
constexpr size_t kChunkSize = 128 << 10;

// Anyone may add to a list, with no lock. Taking from one needs the lock.
constinit std::array<std::atomic<Block*>, std::bit_width(kLargestKept)> freeBlocks{};
constinit std::atomic_flag heapLock;
constinit thread_local std::atomic<bool> isAllocating{false};
constinit std::byte* chunk = nullptr;
constinit size_t chunkLeft = 0;

void* mapPages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? pages : nullptr;
}

void* takeKept(size_t size) {
  std::atomic<Block*>& list = freeBlocks[std::countr_zero(size)];
  Block* block = list;
  while (block != nullptr && !list.compare_exchange_weak(block, block->nextFree)) continue;
  if (block != nullptr) return block;
  if (chunkLeft < size) {
    chunk = static_cast<std::byte*>(mapPages(kChunkSize));
    chunkLeft = chunk != nullptr ? kChunkSize : 0;
    if (chunk == nullptr) return nullptr;
  }
  chunkLeft -= size;
  return std::exchange(chunk, chunk + size);
}

void* allocate(size_t wanted) {
  if (wanted > SIZE_MAX / 2) return nullptr;
  size_t size = wanted + sizeof(Block);
  void* memory = nullptr;
  // A signal handler may have interrupted this very function.
  if (size > kLargestKept || isAllocating.exchange(true, std::memory_order_acquire)) {
    memory = mapPages(size = std::max(size, kLargestKept + 1));
  } else {
    while (heapLock.test_and_set(std::memory_order_acquire)) sched_yield();
    memory = takeKept(size = std::bit_ceil(size));
    heapLock.clear(std::memory_order_release);
    isAllocating.store(false, std::memory_order_release);
  }
  return memory != nullptr ? new (memory) Block{size, nullptr} + 1 : nullptr;
}

void release(void* memory) {
  if (memory == nullptr) return;
  Block* block = static_cast<Block*>(memory) - 1;
  if (block->size > kLargestKept) return void(munmap(block, block->size));
  std::atomic<Block*>& list = freeBlocks[std::countr_zero(block->size)];
  block->nextFree = list;
  while (!list.compare_exchange_weak(block->nextFree, block)) continue;
}

}  // namespace

void resetHeap() {
  if (!heapLock.test()) return;
  for (std::atomic<Block*>& list : freeBlocks) list = nullptr;
  chunkLeft = 0;
  heapLock.clear();
}

}  // namespace sdp::library

// The forms for arrays call these, and those for over-aligned types are not used while a signal can
// interrupt.
void* operator new(size_t size, const std::nothrow_t&) noexcept { return sdp::library::allocate(size); }
void* operator new(size_t size) {
  void* memory = sdp::library::allocate(size);
  if (memory == nullptr) std::abort();
  return memory;
}
void operator delete(void* memory) noexcept { sdp::library::release(memory); }
void operator delete(void* memory, size_t) noexcept { sdp::library::release(memory); }
