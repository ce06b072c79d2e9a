#include "sdp/byte_queue.h"

#include <algorithm>
#include <cstring>

namespace sdp {
namespace {

constexpr size_t kSmallestBlock = 512;
// Below the size at which malloc turns to mmap.
constexpr size_t kLargestBlock = 64 << 10;

}  // namespace

void ByteQueue::append(Bytes bytes) {
  while (!bytes.empty()) {
    if (blocks_.empty() || blocks_.back().end == blocks_.back().capacity) {
      const size_t capacity = std::clamp(std::max(bytes.size(), size_), kSmallestBlock, kLargestBlock);
      blocks_.push_back({std::make_unique_for_overwrite<std::byte[]>(capacity), capacity});
      account_.charge(capacity);
    }
    Block& block = blocks_.back();
    const size_t count = std::min(bytes.size(), block.capacity - block.end);
    std::memcpy(&block.data[block.end], bytes.data(), count);
    block.end += count;
    size_ += count;
    bytes = bytes.subspan(count);
  }
}

size_t ByteQueue::take(MutableBytes out) {
  size_t taken = 0;
  while (taken < out.size() && !blocks_.empty()) {
    Block& block = blocks_.front();
    const size_t count = std::min(out.size() - taken, block.end - block.begin);
    std::memcpy(&out[taken], &block.data[block.begin], count);
    block.begin += count;
    taken += count;
    if (block.begin == block.end) {
      account_.refund(block.capacity);
      blocks_.pop_front();
    }
  }
  size_ -= taken;
  return taken;
}

void ByteQueue::clear() {
  blocks_.clear();
  account_.refund(account_.bytes());
  size_ = 0;
}

}  // namespace sdp
