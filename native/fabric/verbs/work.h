// The sizes of a queue pair, and how its work requests are named.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "fabric/fabric.h"

namespace sdp::verbs {

inline constexpr uint32_t kSendQueueDepth = 64;
// An error flushes all of a queue pair's work, signaled or not.
inline constexpr uint32_t kCompletionsPerPair = kSendQueueDepth + kMaxPostedReceives;
// Verbs has no way to ask how much an adapter can send inline, so these are tried in turn. The first is the
// most that keeps a ConnectX's work request within 256 bytes, and the second suits Broadcom, Intel and
// Alibaba.
inline constexpr std::array<uint32_t, 5> kInlineSizes{220, 96, 64, 32, 0};
inline constexpr uint32_t kMaxInline = kInlineSizes.front();

// What goes in wr_id. A completion can outlive its queue pair, so it names a slot and never holds a pointer.
struct WorkId {
  uint32_t slot = 0;
  uint16_t generation = 0;
  uint8_t isReceive = 0;
  uint8_t sequence = 0;  // the low bits of a position in the send queue
};
static_assert(sizeof(WorkId) == sizeof(ibv_wc::wr_id));

// Work on its way to one ibv_post_send. A queue pair borrows this only until it flushes.
struct Chain {
  struct Link {
    ibv_send_wr request;
    ibv_sge piece;
  };
  std::array<Link, kSendQueueDepth> links;
};

}  // namespace sdp::verbs
