#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/domain.h"

#include <algorithm>

#include "fabric/verbs/cm.h"

namespace sdp::verbs {

PeerHost PeerHost::of(rdma_cm_id* id) {
  PeerHost host{.address = peerAddressOf(id).withPort(0)};
  // iWARP has no path, and its address is that of a TCP connection.
  if (const ibv_sa_path_rec* path = id->route.path_rec; path != nullptr && id->route.num_paths > 0) {
    std::ranges::copy(path->dgid.raw, host.gid.begin());
    host.lid = path->dlid;
  }
  return host;
}

}  // namespace sdp::verbs
#endif
