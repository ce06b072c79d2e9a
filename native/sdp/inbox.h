#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "sdp/byte_queue.h"

namespace sdp {

class BufferOwner {
 public:
  virtual void takeBack(Buffer buffer) = 0;

 protected:
  ~BufferOwner() = default;
};

// The bytes that the program has not read. They lie in the buffers that they arrived in until spill(), which
// packs them on the heap: otherwise a paused reader would pin a whole buffer for each one-byte message.
class Inbox {
 public:
  explicit Inbox(Budget& budget) : spilled_(budget) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t spilled() const { return spilled_.size(); }
  bool holdsBuffers() const { return !parts_.empty(); }
  uint64_t bytesHeld() const { return spilled_.bytesHeld(); }

  // `bytes` lie in `buffer`, and are not empty.
  void add(Bytes bytes, Buffer buffer, BufferOwner& owner) {
    parts_.emplace_back() = {bytes, buffer, &owner};
    size_ += bytes.size();
  }

  size_t take(MutableBytes out) {
    size_t taken = spilled_.empty() ? 0 : spilled_.take(out);
    while (taken < out.size() && holdsBuffers()) {
      Bytes& bytes = parts_[next_].bytes;
      const size_t count = std::min(out.size() - taken, bytes.size());
      std::memcpy(&out[taken], bytes.data(), count);
      taken += count;
      bytes = bytes.subspan(count);
      if (bytes.empty()) giveBackOldest();
    }
    size_ -= taken;
    return taken;
  }

  void spill() {
    while (holdsBuffers()) {
      spilled_.append(parts_[next_].bytes);
      giveBackOldest();
    }
  }

  void clear() {
    while (holdsBuffers()) giveBackOldest();
    spilled_.clear();
    size_ = 0;
  }

 private:
  struct Part {
    Bytes bytes;
    Buffer buffer;
    BufferOwner* owner;
  };

  void giveBackOldest() {
    parts_[next_].owner->takeBack(parts_[next_].buffer);
    if (++next_ < parts_.size()) return;
    parts_.clear();
    next_ = 0;
  }

  ByteQueue spilled_;
  std::vector<Part> parts_;
  size_t next_ = 0;
  size_t size_ = 0;
};

}  // namespace sdp
