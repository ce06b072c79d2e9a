#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/cm_connection.h"

#include <algorithm>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/verbs/device_discovery.h"
#include "fabric/verbs/failures.h"

namespace sdp::verbs {
namespace {

// Longer than the kernel looks for a neighbour. The caller's own timer is usually shorter.
constexpr int kResolveTimeoutMs = 5000;
constexpr int kMaxPortsTried = 64;

// 255 would mean "the device's maximum" to librdmacm.
uint8_t asDepth(int deviceLimit) {
  return static_cast<uint8_t>(std::clamp(deviceLimit, 0, kDeviceMaximum - 1));
}

}  // namespace

CmConnection::CmConnection(FabricState& fabric, const Tuning& tuning, Events& events)
    : fabric_(fabric), events_(events), state_(State::kResolving), accepting_(false), tuning_(tuning) {}

CmConnection::CmConnection(FabricState& fabric, CmEvent& request, Events& events)
    : fabric_(fabric),
      events_(events),
      state_(State::kRequested),
      accepting_(true),
      tuning_{.responderResources = request.responderResources, .initiatorDepth = request.initiatorDepth},
      local_(localAddressOf(request.id)),
      peer_(peerAddressOf(request.id)),
      loopback_(Loopback::takeFrom(request)),
      id_(std::in_place, fabric.calls, CmId(request.id)) {
  id()->context = static_cast<CmHandler*>(this);
  if (loopback_) loopback_->restoreAddresses(peer_, local_);
  RequestData::Redirectable& part = RequestData::of(request).redirectable;
  followsRedirects_ = part.mark == RequestData::Redirectable::kMark;
  if (followsRedirects_) local_.port = ntohs(std::exchange(part, {}).dialledPort);
}

Failure CmConnection::prepareToAccept(const Tuning& tuning) {
  const Tuning offered = std::exchange(tuning_, tuning);
  limitReadDepths(offered.responderResources, offered.initiatorDepth);
  return acceptFailure(tuneId(id(), tuning_));
}

Failure CmConnection::resolve(const DialOptions& options) {
  Address source = options.local;
  Address destination = options.peer;
  loopback_ = Loopback::of(options);
  if (loopback_) {
    const auto own = loopback_->source.isWildcard()
                         ? source
                         : findDeviceAddress(fabric_.channel.get(), destination.family);
    if (!own) return {Cause::kNoRoute, ENODEV, "no RDMA device has an IP address"};
    source = destination = *own;
    source.port = options.local.port;
    destination.port = options.peer.port;
  } else if (source.isLoopback()) {
    return noDeviceHas(source);
  }
  dialledPort_ = destination.port;
  redirected_ = options.redirectPort != 0;
  if (redirected_) destination.port = options.redirectPort;
  if (source.isWildcard()) source.family = destination.family;
  mayUseIwarp_ = !options.mayUseTcp;

  discoverNewDevices();
  CmId created;
  if (Failure failure = createId(fabric_.channel.get(), this, created)) return failure;
  id_.emplace(fabric_.calls, std::move(created));
  if (Failure failure = tuneId(id(), tuning_)) return failure;
  portIsExplicit_ = source.port != 0;
  // As libuv does on TCP. The last id with that port may not have gone yet.
  if (Failure failure = portIsExplicit_ ? setIdFlag(id(), RDMA_OPTION_ID_REUSEADDR, true) : Failure{})
    return failure;
  if (Failure failure = portIsExplicit_ ? bindId(id(), source) : bindFreePort(source, options.peer))
    return failure;
  sockaddr_storage from = toSockaddr(source);
  sockaddr_storage to = toSockaddr(destination);
  if (lib.resolveAddr(id(), source.isWildcard() ? nullptr : reinterpret_cast<sockaddr*>(&from),
                      reinterpret_cast<sockaddr*>(&to), kResolveTimeoutMs) != 0) {
    return routeFailure("rdma_resolve_addr", errno);
  }
  return {};
}

// The server sees the id's port, and rdma_cm's ports are apart from TCP's. So it must be free among both.
Failure CmConnection::bindFreePort(Address& source, const Address& server) {
  for (int tries = 0; tries < kMaxPortsTried; tries++) {
    auto lease = fabric_.ports.reserve(server);
    source.port = lease ? lease->port() : fabric_.ports.nextOutsideEphemeralRange();
    if (source.port == 0) break;
    Failure failure = bindId(id(), source);
    if (!failure) port_ = std::move(lease);
    if (failure.error != EADDRINUSE) return failure;
  }
  return noClientPort();
}

void CmConnection::onCmEvent(CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) return events_.onDeviceRemoved();
  if (state_ == State::kDisconnected) return;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED: return onAddress();
    case RDMA_CM_EVENT_ROUTE_RESOLVED: return onRoute();
    case RDMA_CM_EVENT_ESTABLISHED: return onEstablished(event);
    case RDMA_CM_EVENT_ADDR_CHANGE: return events_.onAddressMoved();
    case RDMA_CM_EVENT_DISCONNECTED: return events_.onFailure({});
    case RDMA_CM_EVENT_REJECTED:
      return events_.onFailure(accepting_ || state_ == State::kConnected ? Failure{}
                                                                         : refusal(dialFailure(event)));
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE: return events_.onFailure(dialFailure(event));
    default: return;
  }
}

// Nobody listens where a member of a group has just left, or while its port passes to a new owner.
Failure CmConnection::refusal(Failure failure) {
  if (failure.redirectPort != 0) fabric_.redirectedAt[peer_] = std::chrono::steady_clock::now();
  if (failure.cause == Cause::kNoListener && (redirected_ || fabric_.redirectedAt.contains(peer_))) {
    failure.cause = Cause::kPortHandOver;
  }
  return failure;
}

void CmConnection::onAddress() {
  // An iWARP request is bytes on a TCP connection to the server's own port, whatever listens there.
  if (isIwarp(id()->verbs) && !mayUseIwarp_) return events_.onFailure(iwarpNotAskedFor());
  // It waits for ibacm, where that runs.
  id_->start([](rdma_cm_id* id) { return lib.resolveRoute(id, kResolveTimeoutMs); },
             [this](int error) {
               if (error != 0) events_.onFailure(routeFailure("rdma_resolve_route", error));
             });
}

void CmConnection::onRoute() {
  local_ = localAddressOf(id());
  peer_ = peerAddressOf(id());
  peer_.port = dialledPort_;
  if (loopback_) loopback_->restoreAddresses(local_, peer_);
  if (isIwarp(id()->verbs)) {
    // An iWARP connection is a TCP one, and is about to take this port in TCP's port space itself.
    port_.reset();
  } else if (portIsExplicit_) {
    if (Failure failure = claimAddressPair(local_, peer_, addressClaim_))
      return events_.onFailure(std::move(failure));
  }
  state_ = State::kRouted;
  events_.onRoute();
}

void CmConnection::onEstablished(const CmEvent& event) {
  if (state_ == State::kConnected) return;
  state_ = State::kConnected;
  if (accepting_) return events_.onConnected({});
  if (port_) port_->markSeenByServer();
  limitReadDepths(event.responderResources, event.initiatorDepth);
  events_.onConnected(event.data().first(std::min<size_t>(event.length, kMaxReplyData)));
}

void CmConnection::confirmEstablished() {
  if (!isIwarp(id()->verbs)) lib.notify(id(), IBV_EVENT_COMM_EST);
  if (state_ == State::kConnecting) state_ = State::kConnected;
}

void CmConnection::limitReadDepths(const Device& device) {
  // On iWARP a Read's own buffer must be open to remote writes, and the pools never are.
  if (device.isIwarp()) return limitReadDepths(0, 0);
  limitReadDepths(asDepth(device.limits().max_qp_rd_atom),
                  asDepth(std::min<int>(device.limits().max_qp_init_rd_atom, kMaxReadsInFlight)));
}

void CmConnection::limitReadDepths(uint8_t responderResources, uint8_t initiatorDepth) {
  tuning_.responderResources = std::min(tuning_.responderResources, responderResources);
  tuning_.initiatorDepth = std::min(tuning_.initiatorDepth, initiatorDepth);
}

// On iWARP both calls wait for the network, and on RoCE an accept may have to find its neighbour.
void CmConnection::startHandshake(decltype(Library::connect) call, Bytes privateData,
                                  BlockingCalls::Done done) {
  // One Read of no bytes at a time confirms an iWARP connection's sends.
  const uint8_t leastDepth = isIwarp(id()->verbs) ? 1 : 0;
  rdma_conn_param parameters{};
  parameters.responder_resources = std::max(tuning_.responderResources, leastDepth);
  parameters.initiator_depth = std::max(tuning_.initiatorDepth, leastDepth);
  parameters.retry_count = tuning_.retryCount;
  parameters.rnr_retry_count = tuning_.rnrRetryCount;
  state_ = State::kConnecting;
  id_->start(
      [call, parameters,
       bytes = std::vector(privateData.begin(), privateData.end())](rdma_cm_id* id) mutable {
        parameters.private_data = bytes.data();
        parameters.private_data_len = static_cast<uint8_t>(bytes.size());
        return call(id, &parameters);
      },
      std::move(done));
}

Failure CmConnection::connect(Bytes request) {
  if (state_ != State::kRouted) return {};
  if (request.size() > (loopback_ ? offsetof(RequestData, loopback) : kMaxRequestData))
    return systemFailure("rdma_connect", EMSGSIZE);
  RequestData data{};
  const MutableBytes bytes = std::as_writable_bytes(std::span(&data, 1));
  std::ranges::copy(request, bytes.begin());
  if (request.size() <= data.callers.size())
    data.redirectable = {RequestData::Redirectable::kMark, htons(dialledPort_)};
  if (loopback_) loopback_->writeTo(data);
  startHandshake(lib.connect, bytes, [this](int error) {
    // On iWARP the kernel's TCP finds that these addresses are taken.
    if (error == EADDRNOTAVAIL && portIsExplicit_) return events_.onFailure(localPortTaken());
    if (error != 0) events_.onFailure(refusal(routeFailure("rdma_connect", error)));
  });
  return {};
}

Failure CmConnection::accept(Bytes reply) {
  if (state_ != State::kRequested) return {};
  if (reply.size() > kMaxReplyData) return systemFailure("rdma_accept", EMSGSIZE);
  startHandshake(lib.accept, reply, [this](int error) {
    if (error != 0) events_.onFailure(acceptFailure(systemFailure("rdma_accept", error)));
  });
  return {};
}

Failure CmConnection::acceptFailure(const Failure& failure) {
  const bool gaveUp = failure.error == EINVAL || failure.error == ECONNRESET;
  return gaveUp ? Failure{Cause::kStaleRequest, ECONNRESET, "the dialler gave up"} : failure;
}

bool CmConnection::reject(Cause cause, uint16_t redirectPort) {
  if (state_ != State::kRequested) return false;
  const std::vector<std::byte> privateData = encodeRejection(cause, redirectPort);
  // If this fails, destroying the id rejects without a cause.
  lib.reject(id(), privateData.data(), privateData.size());
  state_ = State::kDisconnected;
  return true;
}

std::shared_ptr<void> CmConnection::takeAddressClaim() {
  if (!port_ && !addressClaim_) return nullptr;
  if (port_) port_->markSeenByServer();
  return std::make_shared<std::pair<std::unique_ptr<ClientPorts::Lease>, Descriptor>>(
      std::move(port_), std::exchange(addressClaim_, {}));
}

void CmConnection::disconnect() {
  const bool begun = state_ == State::kConnected || (state_ == State::kConnecting && !id_->busy());
  if (begun && !isIwarp(id()->verbs)) lib.disconnect(id());
  state_ = State::kDisconnected;
}

}  // namespace sdp::verbs
#endif
