#pragma once

#include <sys/resource.h>

#include <cerrno>
#include <string>

#include "fabric/failure.h"
#include "fabric/os/descriptor.h"

namespace sdp::sockets {

// sdp-net keeps to an eighth of the process's descriptors, and leaves the last eighth to the program.
struct DescriptorShare {
  static DescriptorShare now() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return {limit.rlim_cur, limit.rlim_cur / 8, Descriptor::count()};
  }

  bool hasRoomFor(uint64_t count) const { return used + count <= size; }
  // Listeners keep theirs for good, so they get only half.
  bool hasRoomForName() const { return used < size / 2; }
  // The kernel gives the lowest free number, so one that the program has just got tells how many are in use.
  bool isCrowdedAt(int fd) const { return fd + (Descriptor::areSetApart() ? used : 0) >= limit - size; }
  Failure shortage() const {
    return {Cause::kDescriptors, EMFILE, "the limit on open files is " + std::to_string(limit)};
  }

  uint64_t limit;
  uint64_t size;
  uint64_t used;
};

}  // namespace sdp::sockets
