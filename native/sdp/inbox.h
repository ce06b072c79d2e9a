#pragma once

#include <vector>

#include "sdp/byte_queue.h"

namespace sdp {

class BufferOwner {
 public:
  virtual void takeBack(Buffer buffer) = 0;

 protected:
  ~BufferOwner() = default;
};

// The bytes that the program has not read. They lie in the buffers that they arrived in until pack(), which
// moves them to the heap: otherwise a paused reader would pin a whole buffer for each one-byte message.
class Inbox {
 public:
  explicit Inbox(Budget& budget) : packed_(budget) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  uint64_t bytesHeld() const { return packed_.bytesHeld(); }
  // Buffers that have come since the last pack(), and so should soon be free again.
  size_t newBuffers() const { return parts_.size() - std::max(next_, firstNew_); }
  // Whether pack() had to leave any bytes in their buffers.
  bool hasParked() const { return firstNew_ > next_; }

  // `bytes` lie in `buffer`, and are not empty.
  void add(Bytes bytes, Buffer buffer, BufferOwner& owner) {
    parts_.push_back({bytes, buffer, &owner});
    size_ += bytes.size();
  }
  size_t take(MutableBytes out);

  // Packs what the budget has room for below `limit`. The rest stays in its buffers, which holds the peer up.
  void pack(uint64_t limit);
  // Packs everything, because the buffers are about to be freed. False if the heap ran out and bytes were
  // lost.
  [[nodiscard]] bool packAll();
  void clear();
  void shrinkToFit() { parts_.shrink_to_fit(); }

 private:
  struct Part {
    Bytes bytes;
    Buffer buffer;
    BufferOwner* owner;
  };

  bool hasParts() const { return next_ < parts_.size(); }
  void giveBackOldest();

  ByteQueue packed_;  // older than any part
  std::vector<Part> parts_;
  size_t next_ = 0;
  size_t firstNew_ = 0;
  size_t size_ = 0;
};

}  // namespace sdp
