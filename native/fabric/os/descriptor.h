#pragma once

#include <unistd.h>

#include <utility>

namespace sdp {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(floor_ > 0 && fd >= 0 ? setApart(fd) : fd) {}
  // For one that is closed before the hook returns, and so need not be set apart.
  static Descriptor brief(int fd) {
    Descriptor made;
    made.fd_ = fd;
    return made;
  }
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  // closeAllInChild() will spare it.
  void keepInChildren() const;

  // A program other than Node may count on the lowest free number, use select(2), or close whatever it
  // doesn't know. So from this call on, descriptors are moved to high numbers, and listed.
  static void setAllApart();
  static bool isListed(int fd);
  // The first from `fd` on, or -1.
  static int nextListed(unsigned fd);
  // For a forked child, which never uses the objects that own them.
  static void closeAllInChild();

 private:
  static int setApart(int fd);

  static inline constinit int floor_ = 0;

  int fd_ = -1;
};

}  // namespace sdp
