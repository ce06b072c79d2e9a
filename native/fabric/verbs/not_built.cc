#include "fabric/verbs/rdma_headers.h"
#if !SDP_HAS_RDMA

#include <cerrno>

#include "fabric/verbs/verbs.h"

namespace sdp::verbs {

Opened<Fabric> openFabric(const std::shared_ptr<Counters>&) {
  return {.failure = {Cause::kNotBuilt, ENOTSUP}};
}

Failure listDevices(std::vector<DeviceInfo>&) { return {Cause::kNotBuilt, ENOTSUP}; }

}  // namespace sdp::verbs
#endif
