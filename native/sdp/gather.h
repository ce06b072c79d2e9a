#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstring>

#include "fabric/fabric.h"

namespace sdp {

inline iovec toIovec(Bytes bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

// Whether `part` is the very memory with which `whole` ends.
inline bool isTailOf(Bytes whole, Bytes part) {
  return part.size() <= whole.size() && part.data() == whole.last(part.size()).data();
}

// What is left to send of one write, whose bytes may lie in several pieces.
class Gather {
 public:
  explicit Gather(std::span<const iovec> pieces) : pieces_(pieces) {
    for (const iovec& piece : pieces) size_ += piece.iov_len;
  }

  size_t size() const { return size_; }
  // The first of these begins at offset().
  std::span<const iovec> pieces() const { return pieces_; }
  size_t offset() const { return offset_; }
  // What is left of the first piece, which must exist.
  Bytes front() const {
    return Bytes(static_cast<const std::byte*>(pieces_.front().iov_base), pieces_.front().iov_len)
        .subspan(offset_);
  }

  void skip(size_t count) {
    size_ -= count;
    for (offset_ += count; !pieces_.empty() && offset_ >= pieces_.front().iov_len;
         pieces_ = pieces_.subspan(1))
      offset_ -= pieces_.front().iov_len;
  }

  // Moves the first out.size() <= size() bytes there.
  void take(MutableBytes out) {
    take(out, [](MutableBytes to, Bytes from) { std::memcpy(to.data(), from.data(), from.size()); });
  }
  void take(MutableBytes out, auto copy) {
    size_ -= out.size();
    while (!out.empty()) {
      const iovec& piece = pieces_.front();
      const size_t count = std::min(out.size(), piece.iov_len - offset_);
      if (count > 0) copy(out.first(count), front().first(count));
      out = out.subspan(count);
      offset_ += count;
      if (offset_ < piece.iov_len) return;
      pieces_ = pieces_.subspan(1);
      offset_ = 0;
    }
  }

 private:
  std::span<const iovec> pieces_;
  size_t offset_ = 0;
  size_t size_ = 0;
};

}  // namespace sdp
