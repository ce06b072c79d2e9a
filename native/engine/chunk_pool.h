#pragma once

#include <array>
#include <vector>

#include "fabric/budget.h"
#include "fabric/fabric.h"

namespace sdp::engine {

// Memory for the large chunks that a bulk stream gives its program. Fresh heap memory for each is slower than
// TCP, because every garbage collection hands it back to the kernel and the next chunks fault it in again.
// These blocks come back when their chunk is collected.
//
// A block counts against the budget until the program has held it through a whole trim interval. Then the
// program is keeping it, as it might a chunk from TCP, and it is no longer the pool's.
class ChunkPool {
 public:
  static constexpr size_t kLargest = 256 << 10;

  explicit ChunkPool(Budget& budget) : account_(budget) {}
  ~ChunkPool() { releaseAll(); }

  // Exactly `size` bytes, or none if the pool is at its limit: nothing waits for the collector.
  MutableBytes take(size_t size);
  void giveBack(std::byte* block);
  // For a block that has outlived its pool.
  static void free(std::byte* block);

  bool empty() const { return account_.bytes() == 0; }
  // Call about once a second. Frees the blocks that have lain unused since the last call.
  void trim();
  void releaseAll();

 private:
  // No block is more than half as large again as its chunk.
  static constexpr std::array<uint32_t, 7> kSizes{32 << 10,  48 << 10,  64 << 10, 96 << 10,
                                                  128 << 10, 192 << 10, kLargest};

  struct FreeList {
    std::vector<std::byte*> blocks;  // the most recently used last
    size_t unused = 0;               // so many at the front have not been taken since trim()
  };

  Account account_;
  std::array<FreeList, kSizes.size()> free_;
  std::array<uint64_t, 2> taken_{};  // bytes that are out, by the parity of the interval in which they left
  uint64_t interval_ = 0;
};

}  // namespace sdp::engine
