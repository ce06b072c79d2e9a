#pragma once

#include <deque>
#include <memory>

#include "fabric/tcp/frame.h"

namespace sdp::tcp {

// A message behind its header. The link shares it while writing, so its pair may go at any moment.
struct MessageFrame {
  Bytes whole() const { return {memory.get(), FrameHeader::kSize + bodySize}; }
  MutableBytes body() const { return {memory.get() + FrameHeader::kSize, bodySize}; }

  std::shared_ptr<std::byte[]> memory{};
  uint32_t bodySize = 0;
};

// One pair's sends, from their making until the peer acknowledges them.
class KeptSends {
 public:
  static constexpr size_t kMaxBytes = 1 << 20;

  bool empty() const { return frames_.empty(); }
  // There is always room for one.
  bool hasRoomFor(uint32_t size) const { return empty() || bytes_ + costOf(size) <= kMaxBytes; }
  // Empty if there is no memory.
  MutableBytes begin(uint32_t size);
  void commit(PairId pair);

  bool hasUnwritten() const { return written_ < frames_.size(); }
  const MessageFrame& takeUnwritten() { return frames_[written_++]; }
  // `total` counts from the pair's first message, and wraps. False if the peer can't have had so many.
  [[nodiscard]] bool acknowledge(uint32_t total);

  void forEach(const std::function<void(Bytes)>& visit) const;

 private:
  static size_t costOf(uint32_t size) { return FrameHeader::kSize + size; }

  MessageFrame begun_;
  std::deque<MessageFrame> frames_;
  size_t bytes_ = 0;
  size_t written_ = 0;  // of frames_
  uint32_t acknowledged_ = 0;
};

}  // namespace sdp::tcp
