#include "sdp/byte_queue.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

namespace sdp {
namespace {

constexpr size_t kSmallestBlock = 512;
// Below the size at which malloc turns to mmap.
constexpr size_t kLargestBlock = 64 << 10;

}  // namespace

// Blocks grow with the queue, so that many small appends need few of them.
bool ByteQueue::append(Bytes bytes, uint64_t limit) {
  return append(bytes, limit, std::max(size_, kSmallestBlock));
}

bool ByteQueue::append(Bytes bytes, uint64_t limit, size_t smallestBlock) {
  const size_t room = last_ != nullptr ? last_->capacity - last_->end : 0;
  Block* block = last_;
  if (bytes.size() > room) {
    Block* added = allocate(bytes.size() - room, limit, smallestBlock);
    if (added == nullptr) return false;
    (last_ != nullptr ? last_->next : first_) = added;
    if (block == nullptr) block = added;
  }
  size_ += bytes.size();
  for (; !bytes.empty(); block = block->next) {
    const size_t count = std::min<size_t>(bytes.size(), block->capacity - block->end);
    std::memcpy(block->data() + block->end, bytes.data(), count);
    block->end += count;
    bytes = bytes.subspan(count);
    last_ = block;
  }
  return true;
}

// A chain of blocks with room for `size` bytes, or null.
ByteQueue::Block* ByteQueue::allocate(size_t size, uint64_t limit, size_t smallestBlock) {
  Block* chain = nullptr;
  for (Block** link = &chain; size > 0; link = &(*link)->next) {
    const auto capacity = static_cast<uint32_t>(std::min(std::max(size, smallestBlock), kLargestBlock));
    const bool charged = account_.tryCharge(capacity, limit);
    void* memory = charged ? ::operator new(sizeof(Block) + capacity, std::nothrow) : nullptr;
    if (memory == nullptr) {
      if (charged) account_.refund(capacity);
      while (chain != nullptr) chain = free(chain);
      break;
    }
    *link = new (memory) Block{nullptr, capacity, 0, 0};
    size -= std::min<size_t>(size, capacity);
  }
  return chain;
}

ByteQueue::Block* ByteQueue::free(Block* block) {
  Block* next = block->next;
  account_.refund(block->capacity);
  ::operator delete(block);
  return next;
}

size_t ByteQueue::take(MutableBytes out) {
  size_t taken = 0;
  while (taken < out.size() && !empty()) {
    const size_t count = std::min(out.size() - taken, front().size());
    std::memcpy(&out[taken], front().data(), count);
    drop(count);
    taken += count;
  }
  return taken;
}

size_t ByteQueue::copy(size_t offset, MutableBytes out) const {
  size_t copied = 0;
  for (Block* block = first_; block != nullptr && copied < out.size(); block = block->next) {
    const size_t skipped = std::min(offset, block->bytes().size());
    const size_t count = std::min(out.size() - copied, block->bytes().size() - skipped);
    std::memcpy(&out[copied], block->bytes().data() + skipped, count);
    offset -= skipped;
    copied += count;
  }
  return copied;
}

std::vector<Bytes> ByteQueue::pieces() const {
  std::vector<Bytes> all;
  for (Block* block = first_; block != nullptr; block = block->next) all.push_back(block->bytes());
  return all;
}

void ByteQueue::drop(size_t count) {
  size_ -= count;
  while (count > 0) {
    const size_t part = std::min<size_t>(count, first_->end - first_->begin);
    first_->begin += part;
    count -= part;
    if (first_->begin == first_->end) first_ = free(first_);
  }
  if (first_ == nullptr) last_ = nullptr;
}

void ByteQueue::prepend(ByteQueue& older) {
  if (older.empty()) return;
  older.last_->next = std::exchange(first_, std::exchange(older.first_, nullptr));
  if (last_ == nullptr) last_ = older.last_;
  older.last_ = nullptr;
  size_ += std::exchange(older.size_, 0);
  account_.takeOver(older.account_);
}

}  // namespace sdp
