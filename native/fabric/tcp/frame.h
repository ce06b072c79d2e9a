// What a link carries once it is up. docs/standby-link.md has the format.
#pragma once

#include <array>
#include <optional>

#include "fabric/fabric.h"

namespace sdp::tcp {

enum class Side : uint8_t { kClient, kServer };

// Chosen by the end that dials, and never used again. Its lowest bit is that end's Side.
using PairId = uint64_t;

enum class FrameType : uint8_t { kRequest = 1, kAccept, kReject, kMessage, kAcknowledge, kClose };

struct FrameHeader {
  static constexpr size_t kSize = 16;
  using Encoded = std::array<std::byte, kSize>;

  // Nothing for an unknown type, or a body that is too long for its type.
  static std::optional<FrameHeader> decode(const Encoded& bytes);
  Encoded encode() const;
  uint32_t bodySize() const;

  FrameType type{};
  // The size of the body, a reject's code, or the number of messages received so far.
  uint32_t value = 0;
  PairId pair = 0;
};

uint32_t rejectCode(Cause cause);
Failure rejection(uint32_t code);

}  // namespace sdp::tcp
