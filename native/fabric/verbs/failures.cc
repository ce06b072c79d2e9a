#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/failures.h"

#include <algorithm>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"

namespace sdp::verbs {
namespace {

// A reject's private data is "SDP" and a code, which is 0 for any cause that is not here. A redirect's goes
// on with the port to dial instead.
constexpr std::array<std::pair<Cause, uint8_t>, 7> kRejectionCodes{{
    {Cause::kBusy, 1},
    {Cause::kStaleRequest, 1},  // a dialler that is still there should try again
    {Cause::kMemoryLimit, 2},
    {Cause::kLockedMemory, 3},
    {Cause::kRedirected, 4},
    {Cause::kUnproven, 5},
    {Cause::kNoStream, 6},
}};

// Reasons in an InfiniBand CM reject. On iWARP the status is a negative errno value.
constexpr int kRejectTimeout = 4;
constexpr int kRejectStaleConnection = 10;

Failure rejection(const CmEvent& event) {
  if (event.status == kRejectTimeout || event.status == kRejectStaleConnection) {
    return {Cause::kStaleRequest, ECONNREFUSED, "the connection manager dropped the request"};
  }
  // If a busy server's rejection and its close arrive together, siw reports only the close.
  if (event.status == -ECONNRESET && event.length == 0) {
    return {.cause = Cause::kNoListener, .error = ECONNREFUSED, .hungUp = true};
  }
  const auto port = static_cast<uint16_t>(std::to_integer<int>(event.privateData[4]) << 8 |
                                          std::to_integer<int>(event.privateData[5]));
  for (const auto& [cause, code] : kRejectionCodes) {
    const std::vector<std::byte> bytes = encodeRejection(cause, port);
    if (event.length < bytes.size() || !std::ranges::equal(event.data().first(bytes.size()), bytes)) continue;
    if (cause == Cause::kRedirected) return {.cause = cause, .error = ECONNREFUSED, .redirectPort = port};
    return {cause, ECONNREFUSED, cause == Cause::kBusy ? "" : "at the server"};
  }
  return {Cause::kNoListener, ECONNREFUSED};
}

}  // namespace

std::vector<std::byte> encodeRejection(Cause cause, uint16_t redirectPort) {
  const auto* found = std::ranges::find(kRejectionCodes, cause, &std::pair<Cause, uint8_t>::first);
  const auto code = static_cast<std::byte>(found == kRejectionCodes.end() ? 0 : found->second);
  std::vector bytes{std::byte{'S'},
                    std::byte{'D'},
                    std::byte{'P'},
                    code,
                    static_cast<std::byte>(redirectPort >> 8),
                    static_cast<std::byte>(redirectPort)};
  if (cause != Cause::kRedirected) bytes.resize(4);
  return bytes;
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
