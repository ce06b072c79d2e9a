// Where messages that are sent inline are built, and kept until the peer has them. The adapter copies them
// as they are posted, so this is ordinary memory.
#pragma once

#include <memory>
#include <vector>

#include "fabric/verbs/work.h"

namespace sdp::verbs {

class InlineSlots {
 public:
  static bool isSlot(const Buffer& buffer) { return buffer.token == kToken; }

  // Has room for kMaxInline bytes. Its size reads 0, which is how much memory it locks.
  Buffer take() {
    if (spare_.empty()) return {new std::byte[kMaxInline], 0, kToken};
    std::byte* slot = spare_.back().release();
    spare_.pop_back();
    return {slot, 0, kToken};
  }
  void give(Buffer slot) { spare_.emplace_back(slot.data); }

  bool needsTrim() const { return spare_.size() > kSendQueueDepth; }
  void trim() {
    if (!needsTrim()) return;
    spare_.resize(kSendQueueDepth);
    spare_.shrink_to_fit();
  }

 private:
  static constexpr uint32_t kToken = UINT32_MAX;

  std::vector<std::unique_ptr<std::byte[]>> spare_;  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace sdp::verbs
