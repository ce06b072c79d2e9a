#pragma once

#include "fabric/budget.h"
#include "fabric/fabric.h"

namespace sdp {

// First-in, first-out bytes on the heap, charged to the budget. Empty, it holds no memory.
class ByteQueue {
 public:
  explicit ByteQueue(Budget& budget) : account_(budget) {}
  ~ByteQueue() { clear(); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  uint64_t bytesHeld() const { return account_.bytes(); }

  // All or nothing: false if the budget would pass `limit`, or the heap has run out.
  [[nodiscard]] bool append(Bytes bytes, uint64_t limit);
  // For bytes whose place in the budget the caller has just given up. Only the heap can refuse them.
  [[nodiscard]] bool appendPaidFor(Bytes bytes) { return append(bytes, UINT64_MAX, 0); }
  // Moves the oldest bytes to `out`, and returns how many.
  size_t take(MutableBytes out);
  // As take(), from `offset` on, but it leaves them there.
  size_t copy(size_t offset, MutableBytes out) const;
  // The oldest bytes that lie in one piece, and all the pieces. They are good until the queue next changes.
  Bytes front() const { return empty() ? Bytes{} : first_->bytes(); }
  std::vector<Bytes> pieces() const;
  // Throws away the oldest `count` <= size().
  void drop(size_t count);
  // Moves all of `older` to the front, with no copy.
  void prepend(ByteQueue& older);
  // Only the heap can refuse them.
  [[nodiscard]] bool prepend(Bytes bytes) {
    ByteQueue older(account_.budget());
    if (!older.append(bytes, UINT64_MAX)) return false;
    prepend(older);
    return true;
  }
  void clear() { drop(size_); }

 private:
  // Its bytes follow it.
  struct Block {
    Block* next;
    uint32_t capacity;
    uint32_t begin;
    uint32_t end;

    std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
    Bytes bytes() { return {data() + begin, data() + end}; }
  };

  bool append(Bytes bytes, uint64_t limit, size_t smallestBlock);
  Block* allocate(size_t size, uint64_t limit, size_t smallestBlock);
  // Returns the next.
  Block* free(Block* block);

  Account account_;
  Block* first_ = nullptr;
  Block* last_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sdp
