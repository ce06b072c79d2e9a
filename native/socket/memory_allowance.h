// The limits on the process's memory: its cgroups, its ulimits and the machine.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "socket/cgroups.h"

namespace sdp::sockets {

struct MemoryRoom {
  uint64_t limit = UINT64_MAX;
  uint64_t left = UINT64_MAX;  // with the page cache counted as free
};

class MemoryLimits {
 public:
  explicit MemoryLimits(const Cgroups& cgroups = Cgroups());

  // The most that the process can take, or is asked to keep to.
  uint64_t allowance() const;
  // Under whichever of the hard limits is nearest just now.
  MemoryRoom room() const;

 private:
  struct Names;
  struct Cgroup {
    std::string folder;
    const Names* names;
  };

  std::vector<Cgroup> cgroups_;  // those with a hard limit
  uint64_t lowest_;
};

}  // namespace sdp::sockets
