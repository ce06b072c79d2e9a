// Listens on one address and port, or on every device, present or to come.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include "fabric/verbs/host.h"

namespace sdp::verbs {

Opened<Listener> listen(Host& host, const ListenOptions& options, ListenerEvents& events);

}  // namespace sdp::verbs
#endif
