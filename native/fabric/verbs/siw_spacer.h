// Works around a fault in siw's library, which would otherwise limit a process to about 30 queue pairs.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include <memory>

namespace sdp::verbs {

// The kernel gives each ring the lowest free offset in the context's file, and the library takes one offset,
// 0x90000, for an error. So that must lie in the middle of a large ring, which all the context's users share.
// Null for other devices.
std::shared_ptr<ibv_cq> holdSiwSpacer(ibv_context* context, const ibv_device_attr& limits);

}  // namespace sdp::verbs
#endif
