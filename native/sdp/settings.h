#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "sdp/hello.h"

namespace sdp {

// A moment on the caller's steady clock, or the distance between two.
using Time = std::chrono::microseconds;
inline constexpr Time kNever = Time::max();

// Seven small buffers fit the 16 KiB that an idle connection may hold.
inline constexpr uint32_t kSmallPayload = kSmallBufferSize - kHeaderSize;
inline constexpr uint32_t kSmallBufferCount = 7;
// With fewer, the credit rules would let payload stall although the reader reads.
inline constexpr uint32_t kFewestBuffers = 5;

struct Settings {
  uint32_t recvWindow = 64 << 10;
  uint32_t rcvbufScale = 64;
  uint32_t maxRecvSize = 64 << 10;  // payload bytes, from kSmallPayload to kMaxBufferSize - kHeaderSize
  uint32_t zeroCopyThreshold = 0;   // 0: never
  uint32_t sendBuffer = 4 << 20;    // bytes accepted ahead of the peer, as SO_SNDBUF
  uint32_t readSize = 256 << 10;    // of one RDMA Read
  uint8_t features = kAllFeatures;
  uint32_t firstSequence = 0;  // 0 on the wire; both ends of a simulation may start near the wrap
  Time shrinkAfter = std::chrono::seconds(1);
  Time cancelAfter = std::chrono::seconds(1);
  Time closeTimeout = std::chrono::seconds(60);
  Time resetTimeout = std::chrono::milliseconds(200);
  Time resumeTimeout = std::chrono::seconds(60);  // 0: a stream ends with its first path
  // It carries part of a joined stream, whose kernel connection decides when that is over.
  bool joined = false;
  // Its stream has already carried bulk data, so on shared memory it skips slow start.
  bool startsLarge = false;

  // What SDP has no room for takes the kernel's connection, so there is no queue.
  Settings forJoining() const {
    Settings settings = *this;
    settings.joined = true;
    settings.sendBuffer = 0;
    return settings;
  }
};

// The connection manager's way to write a timeout: 4.096 us x 2^exponent, and here at least 1 ms.
constexpr Time cmTimeout(uint32_t exponent) {
  return std::max<Time>(std::chrono::ceil<Time>(std::chrono::nanoseconds(4096LL << exponent)),
                        std::chrono::milliseconds(1));
}

}  // namespace sdp
