// Stands between the shm fabric and the kernel, by the linker's --wrap (CMakeLists.txt has the list).
#pragma once

#include <cstdint>
#include <set>
#include <vector>

namespace sdp::testing {

struct SystemCalls {
  // The fallible calls with these numbers, counted from 1, fail.
  uint64_t failFrom = 0;
  uint64_t failThrough = 0;
  uint64_t calls = 0;
  const char* firstFailed = nullptr;

  std::set<int> descriptors;
  int64_t mappings = 0;

  bool holdsNothing() const { return descriptors.empty() && mappings == 0; }
};

extern SystemCalls systemCalls;

}  // namespace sdp::testing
