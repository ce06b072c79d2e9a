#include "fabric/verbs/failures.h"
#if SDP_HAS_RDMA

#include <algorithm>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"

namespace sdp::verbs {
namespace {

// With their codes. That of a redirect is 4.
constexpr std::array<std::pair<Cause, uint8_t>, 5> kRejectionCauses{{{Cause::kBusy, 1},
                                                                     {Cause::kMemoryLimit, 2},
                                                                     {Cause::kLockedMemory, 3},
                                                                     {Cause::kUnproven, 5},
                                                                     {Cause::kNoStream, 6}}};

// Reasons in an InfiniBand CM reject. On iWARP the status is a negative errno value.
constexpr int kRejectTimeout = 4;
constexpr int kRejectStaleConnection = 10;

Failure rejection(const CmEvent& event) {
  if (event.status == kRejectTimeout || event.status == kRejectStaleConnection) {
    return {Cause::kBusy, ECONNREFUSED};
  }
  // If a busy server's rejection and its close arrive together, siw reports only the close.
  if (event.status == -ECONNRESET && event.length == 0) {
    return {.cause = Cause::kNoListener, .error = ECONNREFUSED, .hungUp = true};
  }
  const auto port = static_cast<uint16_t>(std::to_integer<int>(event.privateData[4]) << 8 |
                                          std::to_integer<int>(event.privateData[5]));
  if (const auto redirect = encodeRedirect(port);
      event.length >= redirect.size() && std::ranges::equal(event.data().first(redirect.size()), redirect)) {
    return {.cause = Cause::kBusy, .error = ECONNREFUSED, .redirectPort = port};
  }
  for (const auto& [cause, number] : kRejectionCauses) {
    const auto code = encodeRejection(cause);
    if (event.length >= code.size() && std::ranges::equal(event.data().first(code.size()), code)) {
      return {cause, ECONNREFUSED, cause == Cause::kBusy ? "" : "at the server"};
    }
  }
  return {Cause::kNoListener, ECONNREFUSED};
}

}  // namespace

std::array<std::byte, 4> encodeRejection(Cause cause) {
  const auto* found = std::ranges::find(kRejectionCauses, cause, &std::pair<Cause, uint8_t>::first);
  const auto code = found == kRejectionCauses.end() ? 0 : found->second;
  return {std::byte{'S'}, std::byte{'D'}, std::byte{'P'}, static_cast<std::byte>(code)};
}

std::array<std::byte, 6> encodeRedirect(uint16_t port) {
  return {std::byte{'S'},
          std::byte{'D'},
          std::byte{'P'},
          std::byte{4},
          static_cast<std::byte>(port >> 8),
          static_cast<std::byte>(port)};
}

Failure dialFailure(const CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_ERROR: return {Cause::kNoRoute, event.status == -ENODEV ? ENODEV : EHOSTUNREACH};
    case RDMA_CM_EVENT_REJECTED: return rejection(event);
    case RDMA_CM_EVENT_DISCONNECTED: return {Cause::kBroken, ECONNRESET};
    case RDMA_CM_EVENT_CONNECT_ERROR:
      // What answered on the TCP port doesn't speak iWARP.
      if (isIwarp(event.id->verbs) && event.status == -EINVAL) return {Cause::kNoListener, ECONNREFUSED};
      [[fallthrough]];
    default: return {Cause::kTimeout, ETIMEDOUT};
  }
}

Failure routeFailure(const char* call, int error) {
  if (error == ENODEV) return {Cause::kNoRoute, ENODEV};
  if (error == ENETUNREACH || error == EHOSTUNREACH || error == EADDRNOTAVAIL) {
    return {Cause::kNoRoute, EHOSTUNREACH};
  }
  // siw makes its TCP connection inside the call.
  if (error == ECONNREFUSED) return {Cause::kNoListener, ECONNREFUSED};
  if (error == ETIMEDOUT) return {Cause::kTimeout, ETIMEDOUT};
  if (error == ECONNRESET || error == EPIPE) return {Cause::kBroken, ECONNRESET};
  return systemFailure(call, error);
}

Failure completionFailure(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_WR_FLUSH_ERR: return {};
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR: return {Cause::kBroken, ETIMEDOUT, lib.statusText(status)};
    // The peer sent more than a buffer holds.
    case IBV_WC_LOC_LEN_ERR: return {Cause::kProtocol, EPROTO, lib.statusText(status)};
    // A refused Read is a reset too: the kernel frees a dead process's memory before its queue pairs.
    default: return {Cause::kBroken, ECONNRESET, lib.statusText(status)};
  }
}

Failure deviceLost() { return {Cause::kBroken, ENETRESET, "the RDMA device was removed or has failed"}; }

Failure noDeviceHas(const Address& address) {
  return {Cause::kNoRoute, ENODEV, "no RDMA device has " + formatIp(address)};
}

Failure iwarpNotAskedFor() { return {Cause::kIwarp, ENODEV}; }

}  // namespace sdp::verbs
#endif
