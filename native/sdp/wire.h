// SDP's messages as bytes. Integers are big-endian. docs/internals/wire.md has the layouts.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "fabric/fabric.h"

namespace sdp {

enum class Mid : uint8_t {
  kHello = 0x00,
  kHelloAck = 0x01,
  kDisConn = 0x02,
  kAbortConn = 0x03,
  kSendSm = 0x04,
  kRdmaRdCompl = 0x06,
  kSrcAvailCancel = 0x08,
  kChRcvBuf = 0x0B,
  kChRcvBufAck = 0x0C,
  kRcvBufOffer = 0x40,  // these three are this project's own
  kContact = 0x41,
  kResume = 0x42,
  kSeek = 0x44,  // and these three, on a path of a stream between hosts
  kEndsAt = 0x45,
  kLeave = 0x46,
  kSrcAvail = 0xFE,
  kData = 0xFF,
};

inline constexpr uint32_t kHeaderSize = 16;
inline constexpr uint32_t kSrcAvailSize = 32;

template <typename T>
T swapToBigEndian(T value) {
  if constexpr (std::endian::native == std::endian::big) return value;
  if constexpr (sizeof(T) == 2) return __builtin_bswap16(value);
  if constexpr (sizeof(T) == 4) return __builtin_bswap32(value);
  if constexpr (sizeof(T) == 8) return __builtin_bswap64(value);
  return value;
}

template <typename T>
T load(Bytes bytes, size_t offset) {
  T value;
  std::memcpy(&value, &bytes[offset], sizeof value);
  // On shm the peer may be rewriting it. This stops the compiler from reading it again after a check.
  asm("" : "+r"(value));
  return swapToBigEndian(value);
}

template <typename T>
void store(MutableBytes bytes, size_t offset, T value) {
  value = swapToBigEndian(value);
  std::memcpy(&bytes[offset], &value, sizeof value);
}

// Bits of a header's flags, which SDP itself leaves unused.
enum HeaderFlag : uint8_t {
  kClosing = 0x80,  // with kCloseNotice: the sender's program has let go, and will read nothing more
};

// The base header (BSDH) that begins every message.
struct Header {
  Mid mid = Mid::kData;
  uint16_t bufs = 0;
  uint32_t length = 0;
  uint32_t mseq = 0;
  uint32_t mseqAck = 0;
  uint8_t flags = 0;

  bool has(HeaderFlag flag) const { return (flags & flag) != 0; }
};

// Both need kHeaderSize bytes.
inline void encodeHeader(const Header& header, MutableBytes out) {
  store(out, 0, static_cast<uint8_t>(header.mid));
  store(out, 1, header.flags);
  store(out, 2, header.bufs);
  store(out, 4, header.length);
  store(out, 8, header.mseq);
  store(out, 12, header.mseqAck);
}

inline Header decodeHeader(Bytes in) {
  return {static_cast<Mid>(load<uint8_t>(in, 0)),
          load<uint16_t>(in, 2),
          load<uint32_t>(in, 4),
          load<uint32_t>(in, 8),
          load<uint32_t>(in, 12),
          load<uint8_t>(in, 1)};
}

// What lies between the header and the payload. A message uses only the fields that its type has.
struct Extension {
  uint32_t size = 0;    // the resizing messages, RdmaRdCompl, SrcAvail
  RemoteRange range{};  // SrcAvail
  uint64_t offset = 0;  // Seek, EndsAt
};

constexpr bool isJoinMessage(Mid mid) { return mid >= Mid::kSeek && mid <= Mid::kLeave; }

// Where the payload would begin, or 0 for a type that may not appear in a Send.
constexpr uint32_t payloadOffset(Mid mid) {
  switch (mid) {
    case Mid::kData:
    case Mid::kDisConn:
    case Mid::kAbortConn:
    case Mid::kSendSm:
    case Mid::kContact:
    case Mid::kResume:
    case Mid::kSrcAvailCancel: return kHeaderSize;
    case Mid::kRdmaRdCompl:
    case Mid::kRcvBufOffer:
    case Mid::kChRcvBuf:
    case Mid::kChRcvBufAck: return kHeaderSize + 4;
    case Mid::kSeek:
    case Mid::kEndsAt:
    case Mid::kLeave: return kHeaderSize + 8;
    case Mid::kSrcAvail: return kSrcAvailSize;
    default: return 0;
  }
}

// Needs payloadOffset(header.mid) bytes.
inline void encodeMessage(const Header& header, const Extension& extension, MutableBytes out) {
  encodeHeader(header, out);
  if (isJoinMessage(header.mid)) return store(out, 16, extension.offset);
  if (payloadOffset(header.mid) > kHeaderSize) store(out, 16, extension.size);
  if (header.mid == Mid::kSrcAvail) {
    store(out, 20, extension.range.key);
    store(out, 24, extension.range.address);
  }
}

struct Message {
  Header header{};
  Extension extension{};

  uint32_t payloadSize() const { return header.length - payloadOffset(header.mid); }
  // Whether its payload is bytes of the stream.
  bool carriesStream() const {
    return (header.mid == Mid::kData || header.mid == Mid::kSrcAvail) && payloadSize() > 0;
  }
};

// False if it is malformed. Reads each field once.
[[nodiscard]] inline bool decodeMessage(Bytes in, Message& message) {
  if (in.size() < kHeaderSize) return false;
  message.header = decodeHeader(in);
  const Mid mid = message.header.mid;
  const uint32_t offset = payloadOffset(mid);
  if (offset == 0 || message.header.length != in.size() || in.size() < offset) return false;
  if (mid == Mid::kData) return true;
  if (offset > kHeaderSize) message.extension.size = load<uint32_t>(in, 16);
  if (isJoinMessage(mid)) message.extension.offset = load<uint64_t>(in, 16);
  if (mid == Mid::kSrcAvail) message.extension.range = {load<uint64_t>(in, 24), load<uint32_t>(in, 20)};
  return (in.size() > offset) == (mid == Mid::kSrcAvail || mid == Mid::kContact || mid == Mid::kResume);
}

// Whether sequence number `a` comes after `b`, across the wrap at 2^32.
constexpr bool isAfter(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) > 0; }

}  // namespace sdp
