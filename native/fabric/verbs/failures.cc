#include "fabric/verbs/failures.h"
#if SDP_HAS_RDMA

#include <algorithm>

#include "fabric/os/system_failure.h"

namespace sdp::verbs {
namespace {

constexpr std::array kRejectionCauses{Cause::kBusy, Cause::kMemoryLimit, Cause::kLockedMemory};

// Reasons in an InfiniBand CM reject. On iWARP the status is a negative errno value.
constexpr int kRejectTimeout = 4;
constexpr int kRejectStaleConnection = 10;

Failure rejection(const CmEvent& event) {
  if (event.status == kRejectTimeout || event.status == kRejectStaleConnection) {
    return {Cause::kBusy, ECONNREFUSED};
  }
  for (const Cause cause : kRejectionCauses) {
    const auto code = encodeRejection(cause);
    if (event.length >= code.size() && std::ranges::equal(event.data().first(code.size()), code)) {
      return {cause, ECONNREFUSED, cause == Cause::kBusy ? "" : "at the server"};
    }
  }
  return {Cause::kNoListener, ECONNREFUSED};
}

}  // namespace

std::array<std::byte, 4> encodeRejection(Cause cause) {
  const auto* found = std::ranges::find(kRejectionCauses, cause);
  const auto code = found == kRejectionCauses.end() ? 0 : found - kRejectionCauses.begin() + 1;
  return {std::byte{'S'}, std::byte{'D'}, std::byte{'P'}, static_cast<std::byte>(code)};
}

Failure dialFailure(const CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_ERROR: return {Cause::kNoRoute, event.status == -ENODEV ? ENODEV : EHOSTUNREACH};
    case RDMA_CM_EVENT_REJECTED: return rejection(event);
    case RDMA_CM_EVENT_DISCONNECTED: return {Cause::kBroken, ECONNRESET};
    default: return {Cause::kTimeout, ETIMEDOUT};
  }
}

Failure routeFailure(const char* call, int error) {
  if (error == ENODEV) return {Cause::kNoRoute, ENODEV};
  if (error == ENETUNREACH || error == EHOSTUNREACH || error == EADDRNOTAVAIL) {
    return {Cause::kNoRoute, EHOSTUNREACH};
  }
  return systemFailure(call, error);
}

Failure completionFailure(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_WR_FLUSH_ERR: return {};
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR: return {Cause::kBroken, ETIMEDOUT, lib.statusText(status)};
    // The peer sent more than a buffer holds, or named memory that it had not exposed.
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_REM_ACCESS_ERR: return {Cause::kProtocol, EPROTO, lib.statusText(status)};
    default: return {Cause::kBroken, ECONNRESET, lib.statusText(status)};
  }
}

Failure deviceLost() { return {Cause::kBroken, ENETRESET, "the RDMA device was removed or has failed"}; }

}  // namespace sdp::verbs
#endif
