#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstdint>

namespace sdp::addon {

// Unread and unsent bytes wait on the heap. After a burst, glibc keeps every freed page that lies below one
// still in use, unless it is asked for them.
class HeapTrimmer {
 public:
  // Call now and then, with the bytes that the budget has out.
  void observe(uint64_t bytes) {
    peak_ = std::max(peak_, bytes);
    if (peak_ - bytes < kWorthwhile || bytes > peak_ / 2) return;
    peak_ = bytes;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  }

 private:
  static constexpr uint64_t kWorthwhile = 32 << 20;

  uint64_t peak_ = 0;
};

}  // namespace sdp::addon
