#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace sdp {

// The kernel's struct tcp_info as of Linux 4.19. glibc's ends before these fields.
struct TcpCounts {
  uint8_t state;
  std::array<uint8_t, 119> earlier;
  uint64_t bytesAcked;
  uint64_t bytesReceived;
  std::array<uint32_t, 2> segments;
  uint32_t notSentBytes;
  uint32_t shortestRoundTrip;
  uint32_t dataSegmentsIn;
  uint32_t dataSegmentsOut;
  std::array<uint8_t, 40> later;
  uint64_t bytesSent;
  uint64_t bytesRetransmitted;
};
static_assert(offsetof(TcpCounts, bytesAcked) == 120 && offsetof(TcpCounts, bytesSent) == 200);

}  // namespace sdp
