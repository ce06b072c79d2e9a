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
constexpr size_t kReserveSize = 1 << 20;

// Anyone may add to a list, with no lock. Taking from one needs the lock.
constinit std::array<std::atomic<Block*>, std::bit_width(kReserveSize)> freeBlocks{};
constinit std::atomic_flag heapLock;
constinit thread_local std::atomic<bool> isAllocating{false};
constinit std::byte* chunk = nullptr;
constinit size_t chunkLeft = 0;
// For when the kernel has no more. It lets the streams that have joined go on, and costs nothing until then.
alignas(Block) constinit std::array<std::byte, kReserveSize> reserve{};
constinit size_t reserveUsed = 0;
constinit std::atomic<bool> wasRefused{false};

void* mapPages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  wasRefused = pages == MAP_FAILED;
  return pages != MAP_FAILED ? pages : nullptr;
}

void* takeFree(size_t size) {
  std::atomic<Block*>& list = freeBlocks[std::countr_zero(size)];
  Block* block = list;
  while (block != nullptr && !list.compare_exchange_weak(block, block->nextFree)) continue;
  return block;
}

void* takeKept(size_t size) {
  if (void* block = takeFree(size)) return block;
  if (chunkLeft < size) {
    chunk = static_cast<std::byte*>(mapPages(kChunkSize));
    chunkLeft = chunk != nullptr ? kChunkSize : 0;
    if (chunk == nullptr) return nullptr;
  }
  chunkLeft -= size;
  return std::exchange(chunk, chunk + size);
}

void* takeReserved(size_t size) {
  if (void* block = size <= kReserveSize ? takeFree(size) : nullptr) return block;
  return size <= kReserveSize - reserveUsed ? &reserve[std::exchange(reserveUsed, reserveUsed + size)]
                                            : nullptr;
}

// Null also in a signal handler that has interrupted this very function.
void* takeLocked(void* (*take)(size_t), size_t size) {
  if (isAllocating.exchange(true, std::memory_order_acquire)) return nullptr;
  while (heapLock.test_and_set(std::memory_order_acquire)) sched_yield();
  void* memory = take(size);
  heapLock.clear(std::memory_order_release);
  isAllocating.store(false, std::memory_order_release);
  return memory;
}

void* allocate(size_t wanted, bool mayFail) {
  if (wanted > SIZE_MAX / 4) return nullptr;
  const size_t rounded = std::bit_ceil(wanted + sizeof(Block));
  size_t size = rounded;
  void* memory = size <= kLargestKept ? takeLocked(takeKept, size) : nullptr;
  if (memory == nullptr) memory = mapPages(size = std::max(wanted + sizeof(Block), kLargestKept + 1));
  if (memory == nullptr && !mayFail) memory = takeLocked(takeReserved, size = rounded);
  return memory != nullptr ? new (memory) Block{size, nullptr} + 1 : nullptr;
}

void release(void* memory) {
  if (memory == nullptr) return;
  Block* block = static_cast<Block*>(memory) - 1;
  const bool isReserved =
      reinterpret_cast<uintptr_t>(block) - reinterpret_cast<uintptr_t>(reserve.data()) < kReserveSize;
  if (block->size > kLargestKept && !isReserved) return void(munmap(block, block->size));
  std::atomic<Block*>& list = freeBlocks[std::countr_zero(block->size)];
  block->nextFree = list;
  while (!list.compare_exchange_weak(block->nextFree, block)) continue;
}

}  // namespace

bool isHeapShort() {
  if (void* trial = wasRefused ? mapPages(kReserveSize) : nullptr) munmap(trial, kReserveSize);
  return wasRefused;
}

void resetHeap() {
  if (!heapLock.test()) return;
  for (std::atomic<Block*>& list : freeBlocks) list = nullptr;
  chunkLeft = 0;
  heapLock.clear();
}

}  // namespace sdp::library

// The forms for arrays call these, and those for over-aligned types are not used while a signal can
// interrupt.
void* operator new(size_t size, const std::nothrow_t&) noexcept { return sdp::library::allocate(size, true); }
void* operator new(size_t size) {
  void* memory = sdp::library::allocate(size, false);
  if (memory == nullptr) std::abort();
  return memory;
}
void operator delete(void* memory) noexcept { sdp::library::release(memory); }
void operator delete(void* memory, size_t) noexcept { sdp::library::release(memory); }
