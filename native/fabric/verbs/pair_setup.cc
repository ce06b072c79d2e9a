#include "fabric/verbs/pair.h"
#if SDP_HAS_RDMA

#include <algorithm>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/verbs/failures.h"

namespace sdp::verbs {
namespace {

// Longer than the kernel looks for a neighbour. The caller's own timer is usually shorter.
constexpr int kResolveTimeoutMs = 5000;
// About what a ConnectX locks for a queue pair's two rings.
constexpr size_t kUsualRingBytes = 20 << 10;

// 255 would mean "the device's maximum" to librdmacm.
uint8_t asDepth(int deviceLimit) {
  return static_cast<uint8_t>(std::clamp(deviceLimit, 0, kDeviceMaximum - 1));
}

// The kernel refuses to go on with a request whose dialler has given up, and raises no event.
Failure acceptFailure(const Failure& failure) {
  return failure.error == EINVAL ? Failure{Cause::kBusy, ECONNRESET, "the dialler gave up"} : failure;
}

}  // namespace

Pair::Pair(Host& host, const Tuning& tuning, QueuePairEvents& events)
    : host_(host), events_(&events), state_(State::kResolving), accepting_(false), tuning_(tuning) {}

Pair::Pair(Host& host, const Tuning& tuning, CmEvent& request)
    : host_(host),
      state_(State::kRequested),
      accepting_(true),
      tuning_(tuning),
      local_(localAddressOf(request.id)),
      peer_(peerAddressOf(request.id)),
      loopback_(Loopback::takeFrom(request)),
      id_(request.id) {
  id_->context = static_cast<CmHandler*>(this);
  limitReadDepths(request.responderResources, request.initiatorDepth);
  if (loopback_) loopback_->disguise(peer_, local_);
}

Pair::~Pair() {
  if (state_ == State::kClosing) std::erase(host_.closing, this);
  // Destroying the id disconnects too, but a window may go only when its bind can no longer run.
  if (exposure_) disconnect();
  if (qp_) host_.counters.queuePairs--;
  if (seat_.queue != nullptr) device_->leave(seat_);
}

Failure Pair::dial(const DialOptions& options) {
  Address source = options.local;
  Address destination = options.peer;
  loopback_ = Loopback::of(options);
  if (loopback_) {
    const auto carrier =
        loopback_->source.isWildcard() ? source : findCarrier(host_.channel.get(), destination.family);
    if (!carrier) return {Cause::kNoRoute, ENODEV, "no RDMA device has an IP address"};
    source = destination = *carrier;
    source.port = options.local.port;
    destination.port = options.peer.port;
  } else if (source.isLoopback()) {
    return {Cause::kNoRoute, ENODEV, "no RDMA device has " + formatIp(source)};
  }
  if (source.isWildcard()) source.family = destination.family;

  if (Failure failure = createId(host_.channel.get(), this, id_)) return failure;
  if (Failure failure = tuneId(id_.get(), tuning_)) return failure;
  if (!source.isWildcard() || source.port != 0) {
    if (Failure failure = bindId(id_.get(), source)) return failure;
  }
  sockaddr_storage from = toSockaddr(source);
  sockaddr_storage to = toSockaddr(destination);
  if (lib.resolveAddr(id_.get(), source.isWildcard() ? nullptr : reinterpret_cast<sockaddr*>(&from),
                      reinterpret_cast<sockaddr*>(&to), kResolveTimeoutMs) != 0) {
    return routeFailure("rdma_resolve_addr", errno);
  }
  return {};
}

void Pair::onCmEvent(CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    if (seat_.queue != nullptr) device_->lose();
    return fail(deviceLost());
  }
  if (!alive()) return;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      if (lib.resolveRoute(id_.get(), kResolveTimeoutMs) != 0)
        fail(routeFailure("rdma_resolve_route", errno));
      return;
    case RDMA_CM_EVENT_ROUTE_RESOLVED: return onRoute();
    case RDMA_CM_EVENT_ESTABLISHED:
      if (established_) return;
      if (accepting_) return establish({});
      limitReadDepths(event.responderResources, event.initiatorDepth);
      return establish(event.data().first(std::min<size_t>(event.length, kMaxReplyData)));
    case RDMA_CM_EVENT_DISCONNECTED: return fail({});
    case RDMA_CM_EVENT_REJECTED: return fail(accepting_ || established_ ? Failure{} : dialFailure(event));
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE: return fail(dialFailure(event));
    default: return;
  }
}

void Pair::onRoute() {
  local_ = localAddressOf(id_.get());
  peer_ = peerAddressOf(id_.get());
  if (loopback_) loopback_->disguise(local_, peer_);
  if (Failure failure = createQueuePair()) return fail(std::move(failure));
  state_ = State::kRouted;
  events_->onRouted();
}

Failure Pair::open(QueuePairEvents& events) {
  if (!alive()) return failure_ ? failure_ : Failure{Cause::kBusy, ECONNRESET};
  Failure failure = tuneId(id_.get(), tuning_);
  if (!failure) failure = createQueuePair();
  if (failure) return acceptFailure(failure);
  events_ = &events;
  mustHearFirst_ = device_->isIwarp();
  return {};
}

Failure Pair::createQueuePair() {
  if (Failure failure = host_.findDevice(id_->verbs, device_)) return failure;
  if (Failure failure = device_->join(*this, seat_)) return failure;
  // On iWARP a Read's own buffer must be open to remote writes, and the pools never are.
  const int reads = device_->isIwarp() ? 0 : kMaxReadsInFlight;
  limitReadDepths(asDepth(device_->limits().max_qp_rd_atom),
                  asDepth(std::min(device_->limits().max_qp_init_rd_atom, reads)));

  ibv_qp_init_attr attributes{};
  for (uint32_t inlineLimit = device_->inlineLimit;; inlineLimit = inlineLimit > 64 ? inlineLimit / 2 : 0) {
    attributes.send_cq = attributes.recv_cq = seat_.queue->get();
    attributes.qp_type = IBV_QPT_RC;
    attributes.cap = {kSendQueueDepth, kMaxPostedReceives, 1, 1, inlineLimit};
    if (lib.createQp(id_.get(), device_->domain(), &attributes) == 0) {
      device_->inlineLimit = inlineLimit;
      break;
    }
    if (errno != EINVAL || inlineLimit == 0)
      return LockLimit::explain("rdma_create_qp", errno, kUsualRingBytes);
  }
  qp_.reset(id_.get());
  host_.counters.queuePairs++;
  receives_.emplace(*device_, seat_.id);
  return sends_.emplace(*device_, seat_.id).open(attributes.cap.max_inline_data);
}

void Pair::limitReadDepths(uint8_t responderResources, uint8_t initiatorDepth) {
  tuning_.responderResources = std::min(tuning_.responderResources, responderResources);
  tuning_.initiatorDepth = std::min(tuning_.initiatorDepth, initiatorDepth);
}

rdma_conn_param Pair::parameters(Bytes privateData) const {
  rdma_conn_param parameters{};
  parameters.private_data = privateData.data();
  parameters.private_data_len = static_cast<uint8_t>(privateData.size());
  parameters.responder_resources = tuning_.responderResources;
  parameters.initiator_depth = tuning_.initiatorDepth;
  parameters.retry_count = tuning_.retryCount;
  parameters.rnr_retry_count = tuning_.rnrRetryCount;
  return parameters;
}

void Pair::connect(Bytes request) {
  flush();
  if (state_ != State::kRouted) return;
  if (request.size() > (loopback_ ? Loopback::kOffset : kMaxRequestData)) {
    return fail(systemFailure("rdma_connect", EMSGSIZE));
  }
  std::array<std::byte, kMaxRequestData> padded{};
  std::ranges::copy(request, padded.begin());
  if (loopback_) loopback_->writeTo(padded);
  rdma_conn_param offer = parameters(padded);
  if (lib.connect(id_.get(), &offer) != 0) return fail(routeFailure("rdma_connect", errno));
  state_ = State::kConnecting;
}

void Pair::accept(Bytes reply) {
  flush();
  if (state_ != State::kRequested) return;
  if (reply.size() > kMaxReplyData) return fail(systemFailure("rdma_accept", EMSGSIZE));
  rdma_conn_param answer = parameters(reply);
  if (lib.accept(id_.get(), &answer) != 0) return fail(acceptFailure(systemFailure("rdma_accept")));
  state_ = State::kConnecting;
}

void Pair::reject(Cause cause) {
  if (state_ != State::kRequested) return;
  const auto data = encodeRejection(cause);
  // If this fails, destroying the id rejects without a cause.
  lib.reject(id_.get(), data.data(), data.size());
  state_ = State::kClosed;
}

void Pair::establish(Bytes reply) {
  if (alive()) state_ = State::kConnected;
  established_ = true;
  events_->onEstablished(reply);
  raiseReceives();
  raiseSendProgress();
}

Tuning Pair::tuning() const {
  constexpr int kWanted = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_AV |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MAX_QP_RD_ATOMIC;
  ibv_qp_attr now{};
  ibv_qp_init_attr initial{};
  if (!qp_ || lib.queryQp(id_->qp, &now, kWanted, &initial) != 0) return tuning_;
  // Adapters round depths up to a power of two, but the peer agreed to no more than was negotiated.
  return {.ackTimeout = now.timeout,
          .retryCount = now.retry_cnt,
          .rnrRetryCount = now.rnr_retry,
          .tos = now.ah_attr.grh.traffic_class,
          .responderResources = std::min(now.max_dest_rd_atomic, tuning_.responderResources),
          .initiatorDepth = std::min(now.max_rd_atomic, tuning_.initiatorDepth)};
}

// Also answers the peer's disconnect, and stops the queue pair: no more messages can arrive.
void Pair::disconnect() {
  if (state_ == State::kConnecting || state_ == State::kConnected) lib.disconnect(id_.get());
}

void Pair::fail(Failure failure) {
  if (!failure_) failure_ = std::move(failure);
  if (!alive()) return;
  disconnect();
  if (events_ == nullptr) {
    state_ = State::kClosed;  // open() will say why
    return;
  }
  state_ = State::kClosing;
  if (seat_.queue != nullptr) lastCompletion_ = seat_.queue->mark();
  host_.closing.push_back(this);
}

void Pair::raiseClosed() {
  state_ = State::kClosed;
  if (!failure_) failure_ = {Cause::kBroken, ECONNRESET};
  events_->onClosed(failure_, std::nullopt);
}

}  // namespace sdp::verbs
#endif
