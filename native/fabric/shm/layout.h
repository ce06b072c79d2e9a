// What lies in a link's shared memory. Released peers depend on all of it: a change needs a new
// kLayoutVersion, or a LinkFeature. The peer can rewrite any of it at any moment, so each field is read once,
// and then checked.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "fabric/fabric.h"

namespace sdp::shm {

inline constexpr uint32_t kLayoutVersion = 1;

enum class Side : uint8_t { kClient, kServer };
constexpr Side opposite(Side side) { return side == Side::kClient ? Side::kServer : Side::kClient; }
constexpr size_t indexOf(Side side) { return static_cast<size_t>(side); }

// One sparse file, mapped a segment at a time: the slots, then each side's receive buffers.
inline constexpr uint32_t kSegmentSize = 4 << 20;
inline constexpr uint32_t kSlotSize = 2048;
inline constexpr uint32_t kSlotCount = 1 << 16;  // slot 0 holds the LinkHeader
inline constexpr uint32_t kSlotSegments = kSlotCount / (kSegmentSize / kSlotSize);
inline constexpr uint32_t kPoolSegments = 1024;
inline constexpr uint32_t kSegmentCount = kSlotSegments + 2 * kPoolSegments;
inline constexpr uint64_t kRegionSize = uint64_t{kSegmentCount} * kSegmentSize;

constexpr uint64_t poolStart(Side side) {
  return uint64_t{kSegmentSize} * (kSlotSegments + indexOf(side) * kPoolSegments);
}

// A buffer begins on a cache line with its message's length. The prefix puts the payload on the next line.
inline constexpr uint32_t kCacheLine = 64;
inline constexpr uint32_t kBufferPrefix = 48;

// The last segment of each side's pool is its arena, where the peer puts messages that are longer than the
// buffer that they go to. A record there is laid out as a buffer is, and begins with its state.
constexpr uint64_t arenaStart(Side receiver) {
  return poolStart(receiver) + uint64_t{kSegmentSize} * (kPoolSegments - 1);
}
enum class RecordState : uint32_t {
  kPending = 1,
  kWatched,  // the sender wants a post to its mailbox when the state next changes
  kParked,   // the receiver has no memory to move it to, so it will stay for a long time
  kDone,
};
// The message that fits a buffer of two cache lines.
inline constexpr uint32_t kStubSize = 2 * kCacheLine - kBufferPrefix;

// The first two words of a buffer, which lie kBufferPrefix before its message.
struct Prefix {
  static constexpr uint32_t kInArena = 1U << 31;

  uint32_t length = 0;
  bool inArena = false;
  uint32_t offset = 0;  // in the arena

  static Prefix load(std::byte* message) {
    const uint32_t first = word(message, 0).load(std::memory_order_relaxed);
    return {first & ~kInArena, (first & kInArena) != 0, word(message, 1).load(std::memory_order_relaxed)};
  }
  void store(std::byte* message) const {
    word(message, 0).store(length | (inArena ? kInArena : 0), std::memory_order_relaxed);
    word(message, 1).store(offset, std::memory_order_relaxed);
  }

 private:
  static std::atomic_ref<uint32_t> word(std::byte* message, size_t index) {
    return std::atomic_ref(reinterpret_cast<uint32_t*>(message - kBufferPrefix)[index]);
  }
};

// A posted buffer: where it starts in its owner's pool, and the size of the message that fits.
struct PostedBuffer {
  uint32_t offset = 0;
  uint32_t size = 0;

  uint64_t pack() const { return uint64_t{size} << 32 | offset; }
  static PostedBuffer unpack(uint64_t word) {
    return {static_cast<uint32_t>(word), static_cast<uint32_t>(word >> 32)};
  }
};

enum class Refusal : uint8_t {
  kNone,
  kNoListener,
  kBusy,
  kMemoryLimit,
  kLockedMemory,
  kListenerGone,
  kPortTaken
};

// How far one end has come. Flags only ever get set, until the client reuses the slot with a new generation.
struct Progress {
  static constexpr uint32_t kOpened = 1;  // the handshake is filled in: a request, or its acceptance
  static constexpr uint32_t kEstablished = 2;
  static constexpr uint32_t kClosed = 4;  // this end will never again write to the other's buffers

  uint32_t generation = 0;
  uint32_t flags = 0;
  Refusal refusal = Refusal::kNone;

  bool has(uint32_t flag) const { return (flags & flag) != 0; }
  uint64_t pack() const { return uint64_t{generation} << 32 | static_cast<uint32_t>(refusal) << 8 | flags; }
  static Progress unpack(uint64_t word) {
    return {static_cast<uint32_t>(word >> 32), static_cast<uint8_t>(word), static_cast<Refusal>(word >> 8)};
  }
};

struct Endpoint {
  std::array<uint8_t, 16> ip;
  uint32_t scope;
  uint16_t port;
  uint8_t family;
  uint8_t reserved;
};

struct Handshake {
  Endpoint client;  // a request with port 0 lets the server choose one
  Endpoint server;
  std::array<std::byte, kMaxReplyData> privateData;
};

// A slot's place in the peer's mailbox.
struct MailboxEntry {
  std::atomic<uint32_t> queued;
  std::atomic<uint32_t> next;
};

// One end of a connection, written by that end. The peer only clears `entry.queued`.
struct alignas(kCacheLine) Half {
  MailboxEntry entry;
  std::atomic<uint64_t> progress;
  std::atomic<uint32_t> sent;
  alignas(kCacheLine) std::atomic<uint32_t> posted;
  alignas(kCacheLine) std::atomic<uint64_t> readMark;  // bit 32 says that there is one
  alignas(kCacheLine) std::array<std::atomic<uint64_t>, kMaxPostedReceives> buffers;
  Handshake handshake;
};

struct Slot {
  std::array<Half, 2> halves;
};

enum LinkFeature : uint32_t {
  kArena = 1,  // it will send through the peer's arena, and has set its own aside
};

struct LinkHeader {
  struct alignas(2 * kCacheLine) Head {
    std::atomic<uint32_t> word;
  };
  std::array<Head, 2> mailboxes;                  // by the side that reads it
  std::array<std::atomic<uint32_t>, 2> features;  // by the side that has them; an older peer leaves 0
};

// The only bytes on the Unix socket, apart from doorbells. The memory's descriptor comes with them.
struct Greeting {
  std::array<char, 4> magic{'S', 'D', 'P', 'S'};
  uint32_t version = kLayoutVersion;

  bool operator==(const Greeting&) const = default;
};

static_assert(sizeof(Half) == 960 && offsetof(Half, buffers) == 192 && offsetof(Half, handshake) == 704);
static_assert(sizeof(Slot) <= kSlotSize && sizeof(LinkHeader) <= kSlotSize && sizeof(Greeting) == 8);
static_assert(std::atomic<uint64_t>::is_always_lock_free);

}  // namespace sdp::shm
