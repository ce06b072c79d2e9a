#pragma once

#include <list>
#include <memory>

#include "fabric/fabric.h"
#include "sdp/budget.h"

namespace sdp {

// First-in, first-out bytes on the heap, charged to the budget. Empty, it holds no memory.
class ByteQueue {
 public:
  explicit ByteQueue(Budget& budget) : account_(budget) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  uint64_t bytesHeld() const { return account_.bytes(); }

  void append(Bytes bytes);
  // Moves the oldest bytes to `out`, and returns how many.
  size_t take(MutableBytes out);
  void clear();

 private:
  struct Block {
    std::unique_ptr<std::byte[]> data;
    size_t capacity = 0;
    size_t begin = 0;
    size_t end = 0;
  };

  Account account_;
  std::list<Block> blocks_;
  size_t size_ = 0;
};

}  // namespace sdp
