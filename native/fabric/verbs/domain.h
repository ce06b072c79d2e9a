// A protection domain and its buffers. A region's key is good on every queue pair of its domain, and on no
// other.
#pragma once

#include <array>
#include <optional>
#include <utility>

#include "fabric/verbs/buffer_pool.h"

namespace sdp::verbs {

// Where a queue pair's packets go. On InfiniBand and RoCE the IP address alone is only the peer's claim.
struct PeerHost {
  Address address{};  // with port 0
  std::array<uint8_t, sizeof(ibv_gid)> gid{};
  uint16_t lid = 0;

  static PeerHost of(rdma_cm_id* id);
  bool operator==(const PeerHost&) const = default;
};

struct Domain {
  Domain(ProtectionDomain domain, std::optional<PeerHost> onlyFor, Counters& counters)
      : handle(std::move(domain)), pool(handle.get(), counters), host(onlyFor) {}

  ProtectionDomain handle;
  BufferPool pool;
  std::optional<PeerHost> host;  // to which all of its queue pairs lead; none if any host may share it
  uint32_t pairs = 0;
};

}  // namespace sdp::verbs
