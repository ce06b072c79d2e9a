#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstdint>

namespace sdp::engine {

// Unread and unsent bytes wait on the heap. After a burst, glibc keeps every freed page that lies below one
// still in use, unless it is asked for them.
class HeapTrimmer {
 public:
  // Each takes the bytes that the budget has out. This is for every round, and trim() for now and then.
  void notePeak(uint64_t bytes) { peak_ = std::max(peak_, bytes); }
  void trim(uint64_t bytes) {
    notePeak(bytes);
    if (peak_ - bytes < kWorthwhile) return;
    peak_ = bytes;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  }

 private:
  static constexpr uint64_t kWorthwhile = 16 << 20;

  uint64_t peak_ = 0;
};

}  // namespace sdp::engine
