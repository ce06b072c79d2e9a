#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <utility>

namespace sdp {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : Descriptor(brief(floor_ > 0 && fd >= 0 ? setApart(fd) : fd)) {}
  // For one that is closed before the hook returns, and so need not be set apart.
  static Descriptor brief(int fd) {
    Descriptor made;
    made.fd_ = fd;
    if (fd >= 0) count_.fetch_add(1, std::memory_order_relaxed);
    return made;
  }
  // For a Unix socket that another user could send to. Closing it never waits: see untrusted.h.
  static Descriptor exposed(int fd) {
    Descriptor made(fd);
    made.isExposed_ = true;
    return made;
  }
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)), isExposed_(other.isExposed_) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(isExposed_, other.isExposed_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  // How many the process has.
  static uint64_t count() { return count_.load(std::memory_order_relaxed); }
  // closeAllInChild() will spare it.
  void keepInChildren() const;

  // A program other than Node may count on the lowest free number, use select(2), or close whatever it
  // doesn't know. So from this call on, descriptors are moved to high numbers, and listed.
  static void setAllApart();
  static bool areSetApart() { return floor_ > 0; }
  static bool isListed(int fd);
  // The first from `fd` on, or -1.
  static int nextListed(unsigned fd);
  // For a forked child, which never uses the objects that own them.
  static void closeAllInChild();

 private:
  static int setApart(int fd);

  static inline constinit int floor_ = 0;

  static inline constinit std::atomic<uint32_t> count_{0};
  int fd_ = -1;
  bool isExposed_ = false;
};

}  // namespace sdp
