#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <new>

namespace sdp::hooks {

class TrackedSocket;

// Which descriptors are ours. Any other costs one lookup, with no lock, so that is safe in a signal handler.
// Changes need the process's lock, and so does any use of what was found.
class DescriptorTable {
 public:
  TrackedSocket* find(int fd) const {
    if (static_cast<uint32_t>(fd) >= kPageCount * kPageSize) return nullptr;
    const Page* page = pages_[fd / kPageSize].load(std::memory_order_acquire);
    return page != nullptr ? (*page)[fd % kPageSize].load(std::memory_order_relaxed) : nullptr;
  }

  // False if the table has no room for it.
  [[nodiscard]] bool reserve(int fd) {
    if (static_cast<uint32_t>(fd) >= kPageCount * kPageSize) return false;
    std::atomic<Page*>& page = pages_[fd / kPageSize];
    if (page == nullptr) page = new (std::nothrow) Page{};
    return page != nullptr;
  }
  void set(int fd, TrackedSocket* socket) { (*pages_[fd / kPageSize])[fd % kPageSize] = socket; }

 private:
  static constexpr int kPageSize = 4096;
  static constexpr uint32_t kPageCount = 1024;
  using Page = std::array<std::atomic<TrackedSocket*>, kPageSize>;

  std::array<std::atomic<Page*>, kPageCount> pages_{};
};

inline constinit DescriptorTable table;

}  // namespace sdp::hooks
