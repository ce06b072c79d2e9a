#include "fabric/os/descriptor.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdint>

#include "fabric/os/thread.h"
#include "fabric/os/untrusted.h"

namespace sdp {
namespace {

// The kernel's table reaches to the highest open number, and each fork copies it.
constexpr rlim_t kHighestFloor = 4096;

class DescriptorSet {
 public:
  static constexpr unsigned kSize = 1 << 20;

  bool has(unsigned fd) const { return fd < kSize && (words_[fd / 64] & bitOf(fd)) != 0; }
  void add(unsigned fd) {
    if (fd >= kSize) return;
    words_[fd / 64] |= bitOf(fd);
    for (unsigned end = end_; end <= fd && !end_.compare_exchange_weak(end, fd + 1);) continue;
  }
  void remove(unsigned fd) {
    if (has(fd)) words_[fd / 64] &= ~bitOf(fd);
  }
  int next(unsigned fd) const {
    for (; fd < end_; fd = (fd | 63) + 1) {
      if (const uint64_t rest = words_[fd / 64] >> (fd % 64))
        return static_cast<int>(fd) + std::countr_zero(rest);
    }
    return -1;
  }

 private:
  static uint64_t bitOf(unsigned fd) { return uint64_t{1} << (fd % 64); }

  std::array<std::atomic<uint64_t>, kSize / 64> words_{};
  std::atomic<unsigned> end_{0};
};

constinit DescriptorSet listedDescriptors;
constinit DescriptorSet keptInChildren;

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ < 0) return;
  if (isExposed_ && hasUnreadMessages(fd_)) {
    isExposed_ = false;
    closeAside(std::move(*this));
    return;
  }
  count_.fetch_sub(1, std::memory_order_relaxed);
  keptInChildren.remove(fd_);
  listedDescriptors.remove(fd_);
  close(fd_);
}

void Descriptor::keepInChildren() const { keptInChildren.add(fd_); }

void Descriptor::setAllApart() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  floor_ = static_cast<int>(std::clamp<rlim_t>(limit.rlim_cur - limit.rlim_cur / 8, 3, kHighestFloor));
}

int Descriptor::setApart(int fd) {
  const OwnCalls own;
  const int error = errno;
  if (const int higher = fd < floor_ ? fcntl(fd, F_DUPFD_CLOEXEC, floor_) : -1; higher >= 0)
    close(std::exchange(fd, higher));
  listedDescriptors.add(fd);
  errno = error;
  return fd;
}

bool Descriptor::isListed(int fd) { return listedDescriptors.has(fd); }
int Descriptor::nextListed(unsigned fd) { return listedDescriptors.next(fd); }

void Descriptor::closeAllInChild() {
  for (int fd = nextListed(0); fd >= 0; fd = nextListed(fd + 1)) {
    if (keptInChildren.has(fd)) continue;
    listedDescriptors.remove(fd);
    count_--;
    close(fd);
  }
}

}  // namespace sdp
