#include "fabric/tcp/kept_sends.h"

#include <algorithm>
#include <new>

namespace sdp::tcp {

MutableBytes KeptSends::begin(uint32_t size) {
  auto* memory = new (std::nothrow) std::byte[costOf(size)];
  if (memory == nullptr) return {};
  begun_ = {std::shared_ptr<std::byte[]>(memory), size};
  return begun_.body();
}

void KeptSends::commit(PairId pair) {
  if (!begun_.memory) return;
  std::ranges::copy(FrameHeader{FrameType::kMessage, begun_.bodySize, pair}.encode(), begun_.memory.get());
  bytes_ += costOf(begun_.bodySize);
  frames_.push_back(std::move(begun_));
}

bool KeptSends::acknowledge(uint32_t total) {
  if (total - acknowledged_ > written_) return false;
  for (; acknowledged_ != total; acknowledged_++, written_--) {
    bytes_ -= costOf(frames_.front().bodySize);
    frames_.pop_front();
  }
  return true;
}

void KeptSends::forEach(const std::function<void(Bytes)>& visit) const {
  for (const MessageFrame& frame : frames_) visit(frame.body());
}

}  // namespace sdp::tcp
