#pragma once

#include <array>
#include <cstdint>

#include "sdp/wire.h"

namespace sdp {

struct MessageCounts {
  std::array<uint64_t, 256> byMid{};  // Data counts only with payload
  uint64_t creditUpdates = 0;

  uint64_t operator[](Mid mid) const { return byMid[static_cast<uint8_t>(mid)]; }

  void count(const Header& header) {
    const bool isUpdate = header.mid == Mid::kData && header.length == kHeaderSize;
    (isUpdate ? creditUpdates : byMid[static_cast<uint8_t>(header.mid)])++;
  }
};

// Totals over all of one stack's connections.
struct Counters {
  MessageCounts sent;
  MessageCounts received;
  uint64_t bytesSent = 0;
  uint64_t bytesReceived = 0;
  uint64_t overflowBytes = 0;  // written to the TCP connection, because SDP had no credit or room
  uint64_t creditStalls = 0;
  uint64_t resizesGranted = 0;
  uint64_t resizesRefused = 0;
  uint64_t shrinks = 0;
  uint64_t zeroCopyBytes = 0;  // moved by RDMA Read, either way
  uint64_t protocolErrors = 0;
  uint64_t connectRetries = 0;
  uint64_t backlogRefusals = 0;
  uint64_t acceptTimeouts = 0;
  uint64_t movesToRdma = 0;
  uint64_t movesToTcp = 0;
  uint64_t resumeTimeouts = 0;
  uint64_t unsentBytes = 0;  // gauge: in all the send queues
  uint64_t connections = 0;  // gauge: half-made and closing ones too
};

}  // namespace sdp
