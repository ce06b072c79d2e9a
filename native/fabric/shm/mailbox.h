#pragma once

#include <algorithm>
#include <vector>

#include "fabric/shm/layout.h"

namespace sdp::shm {

// Tells one side which slots have changed: a stack threaded through the slots, each in it once at most, so it
// can't overflow. One word holds both the top of the stack and "the reader sleeps". Every change to it is a
// read-modify-write, so a wake-up can't be lost on any processor.
class Mailbox {
 public:
  enum class Posted : uint8_t { kReaderAwake, kReaderAsleep, kCorrupt };

  explicit Mailbox(std::atomic<uint32_t>& head) : head_(head) {}

  // Writer: call after changing the slot. On kReaderAsleep, ring the doorbell.
  Posted post(uint32_t slot, MailboxEntry& entry) {
    if (entry.queued.exchange(1, std::memory_order_acq_rel) != 0) return Posted::kReaderAwake;
    uint32_t top = kEmpty;
    // An honest reader changes the word twice at most: it takes the stack, then falls asleep.
    for (int attempt = 0; attempt < 8; attempt++) {
      entry.next.store(top == kSleeping ? kEmpty : top, std::memory_order_relaxed);
      if (head_.compare_exchange_strong(top, slot, std::memory_order_release, std::memory_order_relaxed)) {
        return top == kSleeping ? Posted::kReaderAsleep : Posted::kReaderAwake;
      }
    }
    return Posted::kCorrupt;
  }

  bool hasEntries() const {
    const uint32_t top = head_.load(std::memory_order_relaxed);
    return top != kEmpty && top != kSleeping;
  }

  // Reader: fills `slots`, oldest first. `entryOf` gives null for a slot that can't be. False if it is
  // corrupt.
  template <typename EntryOf>
  [[nodiscard]] bool take(std::vector<uint32_t>& slots, EntryOf entryOf) {
    slots.clear();
    for (uint32_t slot = head_.exchange(kEmpty, std::memory_order_acquire); slot != kEmpty;) {
      MailboxEntry* entry = slots.size() < kSlotCount ? entryOf(slot) : nullptr;
      if (entry == nullptr) return false;
      slots.push_back(slot);
      slot = entry->next.load(std::memory_order_relaxed);
      // From here the writer posts it afresh, and all that it wrote before is visible.
      entry->queued.exchange(0, std::memory_order_acq_rel);
    }
    std::ranges::reverse(slots);
    return true;
  }

  // Reader: false if there are entries. Otherwise the next post rings.
  bool sleep() {
    uint32_t top = head_.load(std::memory_order_relaxed);
    if (top == kEmpty && head_.compare_exchange_strong(top, kSleeping, std::memory_order_relaxed))
      return true;
    return top == kSleeping;
  }

 private:
  static constexpr uint32_t kEmpty = 0;
  static constexpr uint32_t kSleeping = UINT32_MAX;

  std::atomic<uint32_t>& head_;
};

}  // namespace sdp::shm
