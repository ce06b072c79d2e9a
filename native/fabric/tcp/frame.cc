#include "fabric/tcp/frame.h"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cerrno>

namespace sdp::tcp {
namespace {

struct BigEndianHeader {
  uint32_t type;
  uint32_t value;
  uint64_t pair;
};

// A code is an index.
constexpr std::array kRejectCauses{Cause::kNoListener, Cause::kBusy, Cause::kMemoryLimit,
                                   Cause::kLockedMemory, Cause::kNoStream};

size_t longestBody(FrameType type) {
  switch (type) {
    case FrameType::kRequest: return kMaxRequestData;
    case FrameType::kAccept: return kMaxReplyData;
    case FrameType::kMessage: return kMaxBufferSize;
    default: return 0;
  }
}

}  // namespace

std::optional<FrameHeader> FrameHeader::decode(const Encoded& bytes) {
  const auto raw = std::bit_cast<BigEndianHeader>(bytes);
  const uint32_t type = be32toh(raw.type);
  if (type == 0 || type > static_cast<uint32_t>(FrameType::kClose)) return std::nullopt;
  const FrameHeader header{static_cast<FrameType>(type), be32toh(raw.value), be64toh(raw.pair)};
  return header.bodySize() <= longestBody(header.type) ? std::optional(header) : std::nullopt;
}

FrameHeader::Encoded FrameHeader::encode() const {
  return std::bit_cast<Encoded>(
      BigEndianHeader{htobe32(static_cast<uint32_t>(type)), htobe32(value), htobe64(pair)});
}

uint32_t FrameHeader::bodySize() const { return longestBody(type) > 0 ? value : 0; }

uint32_t rejectCode(Cause cause) {
  const auto* found = std::ranges::find(kRejectCauses, cause);
  return found != kRejectCauses.end() ? found - kRejectCauses.begin() : 0;
}

Failure rejection(uint32_t code) {
  return {kRejectCauses[code < kRejectCauses.size() ? code : 0], ECONNREFUSED};
}

}  // namespace sdp::tcp
