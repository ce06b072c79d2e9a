#include "fabric/verbs/has_rdma.h"
#if !SDP_HAS_RDMA

#include <cerrno>

#include "fabric/verbs/verbs.h"

namespace sdp::verbs {

Opened<Fabric> openFabric(Counters&) { return {.failure = {Cause::kNotBuilt, ENOTSUP}}; }

Failure listDevices(std::vector<DeviceInfo>&) { return {Cause::kNotBuilt, ENOTSUP}; }

}  // namespace sdp::verbs
#endif
