// The memory of a link between two processes. docs/internals/shared-memory.md describes it.
//
// Each side writes only its own segments, and maps the other's read-only. The first segment begins with a
// `Shared`, and the rest of it, like all of each later segment, holds the blocks of longer messages.
#pragma once

#include <array>

#include "fabric/side_channel.h"

namespace sdp::shm {

inline constexpr uint32_t kSlotCount = 512;
inline constexpr uint32_t kRingSize = 512;
inline constexpr uint32_t kInlineSize = 112;
inline constexpr uint32_t kMaxSegments = 64;
inline constexpr uint32_t kFirstSegmentSize = 320 << 10;
inline constexpr uint32_t kLinkSize = 2 * kFirstSegmentSize;  // at first
inline constexpr uint32_t kMaxSegmentSize = 4 << 20;

// A connection's id is its slot plus a multiple of kSlotCount that changes with each use of it. It is never
// 0.
constexpr uint32_t slotOf(uint32_t id) { return id % kSlotCount; }

struct Entry {
  enum class Kind : uint8_t { kInline, kBlock, kNudge, kClose };

  std::atomic<uint32_t> stamp;  // one more than its number in the ring's whole life, once it is complete
  Kind kind;
  uint32_t to;  // the receiver's id of the connection
  uint32_t length;
  union {
    std::array<std::byte, kInlineSize> bytes;
    struct {
      uint32_t segment;
      uint32_t offset;
    } block;
  };
};

struct Slot {
  Position position;
  std::atomic<uint32_t> id;        // 0 once this side has closed the connection
  std::atomic<uint32_t> released;  // how many of the peer's blocks it has finished with, oldest first
};

struct Shared {
  // Odd while this side wants its doorbell rung, and different each time.
  alignas(128) std::atomic<uint32_t> sleep;
  // How many entries of the peer's ring it has taken.
  alignas(128) std::atomic<uint32_t> taken;
  // Changes when a nudge or a close found no room in the ring. The peer then looks at every slot.
  alignas(128) std::atomic<uint32_t> overflows;
  alignas(128) std::array<Entry, kRingSize> ring;
  std::array<Slot, kSlotCount> slots;
};

static_assert(sizeof(Entry) == 128 && sizeof(Slot) == 192 && sizeof(Shared) < kFirstSegmentSize);
static_assert(std::atomic<uint64_t>::is_always_lock_free);

// Reads a plain field of the peer's memory exactly once, so that a check of the value can't be undone.
template <typename T>
T readOnce(const T& field) {
  return *static_cast<const volatile T*>(&field);
}

}  // namespace sdp::shm
