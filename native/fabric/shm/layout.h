// The memory of a link between two processes. docs/internals/shared-memory.md describes it.
//
// Each side writes only its own segments, and maps the other's read-only. The first segment has a `Shared`, a
// ring and slots. The rest of it, like all of each later segment, holds the blocks of longer messages.
#pragma once

#include <array>
#include <span>

#include "fabric/side_channel.h"

namespace sdp::shm {

inline constexpr uint32_t kInlineSize = 112;
inline constexpr uint32_t kMaxSegments = 64;
inline constexpr uint32_t kMinSegmentSize = 320 << 10;
inline constexpr uint32_t kMaxSegmentSize = 4 << 20;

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
};

// The sizes in a link's first segments. Each step of `scale` doubles them, so that two processes with
// thousands of connections need few links. Each link has its own blocks, and many would not fit the cache.
struct Layout {
  static constexpr uint32_t kMaxScale = 4;

  // These two are powers of two.
  constexpr uint32_t ringSize() const { return 512U << scale; }
  constexpr uint32_t slotCount() const { return 512U << scale; }
  constexpr uint32_t slotsOffset() const { return sizeof(Shared) + ringSize() * sizeof(Entry); }
  constexpr uint32_t blocksOffset() const { return slotsOffset() + slotCount() * sizeof(Slot); }
  constexpr uint32_t segmentSize() const { return kMinSegmentSize << scale; }
  constexpr uint32_t sizeOfBothSides() const { return 2 * segmentSize(); }
  // A connection's id is its slot plus a multiple of slotCount() that changes with each use of it. It is
  // never 0.
  constexpr uint32_t slotOf(uint32_t id) const { return id & (slotCount() - 1); }

  uint32_t scale = 0;
};

// A view of one side's first segment.
struct FirstSegment {
  FirstSegment() = default;
  FirstSegment(std::byte* start, Layout layout)
      : shared(reinterpret_cast<Shared*>(start)),
        ring(reinterpret_cast<Entry*>(start + sizeof(Shared)), layout.ringSize()),
        slots(reinterpret_cast<Slot*>(start + layout.slotsOffset()), layout.slotCount()) {}

  Shared* shared = nullptr;
  std::span<Entry> ring;
  std::span<Slot> slots;
};

static_assert(sizeof(Shared) == 384 && sizeof(Entry) == 128 && sizeof(Slot) == 192);
static_assert(Layout{}.blocksOffset() < Layout{}.segmentSize());
static_assert(std::atomic<uint64_t>::is_always_lock_free);

// Reads a plain field of the peer's memory exactly once, so that a check of the value can't be undone.
template <typename T>
T readOnce(const T& field) {
  return *static_cast<const volatile T*>(&field);
}

}  // namespace sdp::shm
