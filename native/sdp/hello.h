// The handshake, which travels in the connection manager's private data.
#pragma once

#include <array>
#include <optional>

#include "sdp/resume/messages.h"
#include "sdp/wire.h"

namespace sdp {

// This project's additions to SDP. One is on when both ends offer it.
enum Feature : uint8_t {
  kSafeCredits = 0x01,  // credit rules with no ping-pong, and a first message that commits the client
  kShrink = 0x02,
  kZeroCopy = 0x04,
  kCloseNotice = 0x08,  // a close can be told from a half close
  kResizeOffer = 0x10,  // a receiver may propose a size for its buffers
  kAllFeatures = 0x1f,  // of an open stream
  kSigned = 0x20,       // of a HelloAck alone: it has a signature
  kResumption = 0x40,   // of the handshake alone: the client wants a ticket, or the server gives one
};

inline constexpr size_t kShortHelloSize = 32;
inline constexpr size_t kHelloAckSize = 196;

// What either end says of itself.
struct Hello {
  uint16_t bufs = 0;
  uint32_t bufferSize = 0;  // header included
  uint8_t features = 0;
  uint64_t signature = 0;
  std::optional<resume::Ticket> ticket{};
};

// Kernel SDP's Hello goes on with both addresses, which don't fit the 56 bytes that user space may send.
std::array<std::byte, kShortHelloSize> encodeShortHello(const Hello& hello, const Address& from);
std::array<std::byte, kHelloAckSize> encodeHelloAck(const Hello& hello);

// Nothing unless it is SDP with usable buffers: other RDMA programs share the port space.
std::optional<Hello> decodeHello(Bytes in);
std::optional<Hello> decodeHelloAck(Bytes in);

}  // namespace sdp
