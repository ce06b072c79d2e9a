#pragma once

#include <utility>

#include "fabric/fabric.h"
#include "fabric/os/descriptor.h"

namespace sdp::shm {

// A mapping of memory that one process writes and another reads. Its seals keep the reader from writing to
// it, and both from taking pages away, so touching it never raises SIGBUS. A forked child doesn't inherit it.
class Segment {
 public:
  Segment() = default;
  Segment(Segment&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Segment& operator=(Segment other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Segment();

  // Makes a writable one, of zeros. `file` is what the peer needs to map it.
  Failure create(size_t size, Descriptor& file);
  // Maps the first `size` bytes of a peer's, read-only.
  Failure map(const Descriptor& file, size_t size);

  explicit operator bool() const { return !bytes_.empty(); }
  MutableBytes bytes() const { return bytes_; }

 private:
  Failure attach(const Descriptor& file, size_t size, int protection);

  MutableBytes bytes_;
};

}  // namespace sdp::shm
