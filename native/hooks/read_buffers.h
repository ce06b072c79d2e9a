// Node takes new memory for each read, and frees it in batches. glibc then gives that back to the kernel, and
// in a bulk transfer the page faults cost more than all else. So a process that is seen in such a transfer
// has glibc keep it.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <utility>

#include "engine/clock.h"

namespace sdp::hooks {

// It needs the lock.
class ReadBuffers {
 public:
  void onRead(uint64_t count, uint64_t memoryLimit) {
    if (areKept_ || (read_ += count) < kBulk) return;
    read_ = 0;
    const Time now = engine::steadyNow();
    areKept_ = now - std::exchange(countedSince_, now) < kBulkWithin && memoryLimit >= kLeastMemoryLimit;
    if (!areKept_) return;
    // After a large block has been freed, glibc keeps up to twice its size. Unlike mallopt(3), this leaves
    // alone thresholds that the user has set.
    void* volatile block = std::malloc(kBatch);
    std::free(block);
  }

 private:
  static constexpr uint64_t kBulk = 128 << 20;
  static constexpr Time kBulkWithin = std::chrono::milliseconds(250);
  static constexpr size_t kBatch = 31 << 20;
  static constexpr uint64_t kLeastMemoryLimit = 256 << 20;

  uint64_t read_ = 0;
  Time countedSince_{};
  bool areKept_ = false;
};

}  // namespace sdp::hooks
