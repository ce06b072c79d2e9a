#include <fcntl.h>
#include <sched.h>

#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "fabric/os/system_failure.h"
#include "sdp/join/joined_stream.h"
#include "socket/claim.h"
#include "socket/hand_over_mark.h"
#include "socket/offer_mark.h"
#include "socket/rdma/rdma_stream.h"
#include "socket/stream.h"

namespace sdp::sockets {
namespace {

constexpr Time kOfferLifetime = std::chrono::seconds(60);
// Enough for an offer to be lost once, and for a key to be fetched.
constexpr Time kOfferAwaited = std::chrono::seconds(20);
// The connection manager needs several round trips, so fallbackDelay's default would be too short.
constexpr Time kShortestDirectDial = std::chrono::milliseconds(200);
constexpr int kMeetingTries = 100;

// The server in another network namespace knows the client only by its addresses, and may accept before
// connect(2) has even returned. So the port is chosen beforehand.
Failure chooseSource(int socket, const Address& destination, Address& source) {
  sockaddr_storage name{};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  if (getsockname(socket, address, &size) != 0) return systemFailure("getsockname");
  if (fromSockaddr(address).value_or(Address{}).port == 0 && bind(socket, address, size) != 0)
    return systemFailure("bind");
  const Address bound = nameOf(socket).value_or(Address{});
  const std::optional<Address> routed = bound.isWildcard() ? routedSource(destination) : bound;
  if (!routed) return {Cause::kNoRoute, errno};
  source = *routed;
  source.port = bound.port;
  return {};
}

}  // namespace

// A client.

Stream::Start Stream::beforeConnect(const Dial& dial) {
  needsSdp_ = dial.needsSdp;
  mayGiveWay_ = !dial.needsSdp;
  if (dial.route == Route::kShm || dial.route == Route::kLateShm) return offerOnShm(dial);
  if (dial.route == Route::kDirect) return dialDirectly(dial);
  // Only a server that has given a key is known to have sdp-net.
  const bool isKnown =
      process_.rdma().destination(dial.place.address)->lastKey && profile_->fallbackDelay > Time::zero();
  const bool waits = dial.needsSdp || profile_->fallbackDelayRaised || isKnown;
  const Purpose waiting =
      profile_->fallbackDelay >= std::chrono::seconds(1) ? Purpose::kAwaitsLong : Purpose::kAwaitsSdp;
  if (waits) statePurpose(socket(), dial.needsSdp ? Purpose::kNeedsSdp : waiting);
  return Start{{}, waits ? Outcome::kWaiting : Outcome::kOffered};
}

Failure Stream::afterConnect(const Dial& dial) {
  if (dial.route != Route::kRdma) return {};
  Failure failure;
  const Endpoints endpoints{nameOf(socket()).value_or(Address{}), dial.place.address};
  if (RdmaStream* stream = startOnRdma(endpoints, lifetimeOfOffer(dial), failure))
    stream->offer(dial.needsSdp);
  peerWaits_ = dial.needsSdp;
  return failure;
}

Time Stream::lifetimeOfOffer(const Dial& dial) const {
  const Profile& options = *profile_;
  return std::max(kOfferLifetime,
                  dial.needsSdp ? options.attemptTimeout * (options.retries + 1) : options.fallbackDelay);
}

Stream::Start Stream::offerOnShm(const Dial& dial) {
  const Profile& options = *profile_;
  Offer::Terms terms{.name = offerName(inodeOf(socket())),
                     .lifetime = lifetimeOfOffer(dial),
                     .destination = announcedName(dial.place),
                     .promptWithin = options.fallbackDelay,
                     .endsAtReset = dial.needsSdp};
  if (isThroughDirectory(options, dial.place)) {
    Endpoints endpoints{.local = {}, .remote = dial.place.address};
    if (Failure failure = chooseSource(socket(), endpoints.remote, endpoints.local)) return Start{failure};
    terms.name = meetingName(endpoints, options.directory);
  }
  const bool insists = dial.needsSdp || options.fallbackDelayRaised;
  const bool isLate = dial.route == Route::kLateShm;
  if (isLate) terms.promptWithin = kNever;
  if (dial.place.path.empty() && !wasBusy_ && (!isLate || insists))
    markAsOffering(socket(), dial.place.address);
  const bool worthWaiting = insists || (!isLate && !process_.isUnresponsive(terms.destination));
  return Start{startOffer(std::move(terms)), worthWaiting ? Outcome::kWaiting : Outcome::kOffered};
}

Stream::Start Stream::dialDirectly(const Dial& dial) {
  const Profile& options = *profile_;
  Failure failure;
  Fabric* fabric = process_.engine().openRdma(failure);
  if (fabric == nullptr) return Start{failure};
  // The TCP socket keeps its port, and is given back if the dial fails.
  Descriptor tcp(fcntl(socket(), F_DUPFD_CLOEXEC, 3));
  const Descriptor placeholder = openPlaceholder();
  if (!tcp || !placeholder) return Start{{Cause::kDescriptors, errno}};
  auto& stream =
      divert<DirectStream>(*fabric, kernel_, static_cast<join::Diversion::Owner&>(*this), dial.mapsIpv4);
  failure =
      stream.dial(stack_,
                  {.options = {.peer = dial.place.address,
                               .local = nameOf(socket()).value_or(Address{}),
                               .tuning = options.tuning,
                               .mayUseTcp = !dial.needsSdp},
                   .settings = options.settings,
                   .attemptTimeout = options.attemptTimeout,
                   .retries = options.retries,
                   .limit = dial.needsSdp ? kNever : std::max(options.fallbackDelay, kShortestDirectDial)},
                  dial.needsSdp ? Descriptor() : std::move(tcp));
  if (!failure && !owner_->substitute(placeholder)) failure = systemFailure("dup3");
  direct_ = &stream;
  return Start{failure, Outcome::kWaiting};
}

// A server.

Stream::Start Stream::answer(Server& server) {
  accepted_ = true;
  mayGiveWay_ = server.allowsTcp();
  const Failure failure = server.isAnnounced() ? claimOnShm() : Failure{Cause::kClientUsedTcp, ECONNREFUSED};
  const RdmaPort* port = failure ? server.rdmaPort() : nullptr;
  const std::optional<Endpoints> endpoints = port != nullptr ? endpointsOf(socket()) : std::nullopt;
  if (!endpoints) return Start{failure, Outcome::kWaiting};
  // A client on loopback that could use shared memory never offers RDMA.
  const bool mayOffer =
      !server.isAnnounced() || !endpoints->remote.isLoopback() || purposeOf(socket()) != Purpose::kOrdinary;
  return mayOffer ? answerOnRdma(server, *endpoints) : Start{failure};
}

Failure Stream::claimOnShm() {
  std::optional<Endpoints> endpoints;
  Counterpart counterpart;
  if (Failure failure = findCounterpart(endpoints, counterpart)) return failure;
  return startClaim(counterpart, counterpart.trusted ? meetingName(*endpoints, profile_->directory)
                                                     : offerName(counterpart.socket.inode));
}

Stream::Start Stream::answerOnRdma(Server& server, const Endpoints& endpoints) {
  const Purpose purpose = purposeOf(socket());
  if (purpose == Purpose::kFetchesKey && server.grantKey(socket())) return {.outcome = Outcome::kKeyFetch};
  Failure failure;
  RdmaStream* stream = startOnRdma(endpoints, std::max(kOfferAwaited, profile_->acceptTimeout), failure);
  if (stream != nullptr) stream->awaitOffer();
  // An offer that has come is no reason to wait, since anyone could have made it.
  const Outcome outcome = purpose == Purpose::kNeedsSdp     ? Outcome::kRequired
                          : purpose == Purpose::kAwaitsLong ? Outcome::kAwaited
                          : purpose == Purpose::kAwaitsSdp  ? Outcome::kWaiting
                                                            : Outcome::kOffered;
  needsSdp_ = outcome == Outcome::kRequired;
  peerWaits_ = server.allowsTcp() ? outcome != Outcome::kOffered : needsSdp_;
  return Start{failure, outcome};
}

Stream::Start Stream::acceptDirect(Server& server) {
  accepted_ = true;
  Failure failure{Cause::kBroken, ECONNABORTED};
  RdmaPort* port = server.rdmaPort();
  Fabric* fabric = process_.engine().openRdma(failure);
  Connection* connection = port != nullptr && fabric != nullptr ? port->accept() : nullptr;
  if (connection == nullptr) return Start{failure};
  direct_ =
      &divert<DirectStream>(*fabric, kernel_, static_cast<join::Diversion::Owner&>(*this), server.mapsIpv4());
  direct_->adopt(*connection);
  return Start{{}, Outcome::kWaiting};
}

RdmaStream* Stream::startOnRdma(const Endpoints& endpoints, Time lifetime, Failure& failure) {
  Fabric* fabric = process_.engine().openRdma(failure);
  if (fabric != nullptr) failure = process_.reclaimer().admit();
  if (fabric == nullptr || failure) return nullptr;
  isOnRdma_ = true;
  return &divert<RdmaStream>(RdmaStream::Parts{process_.rdma(), *fabric, profile_, kernel_, *this, endpoints},
                             lifetime);
}

// A connection that has been busy on TCP.

Failure Stream::joinLate(LateStart start) {
  if (process_.reclaimer().isCaptured()) return {Cause::kCaptured, ECONNREFUSED};
  wasBusy_ = true;
  Failure failure = startLate(start);
  noteFailure(failure);
  return failure;
}

// A shortage at the peer comes as a refusal.
void Stream::noteFailure(const Failure& failure) {
  const bool isShortage = failure.cause == Cause::kDescriptors || failure.cause == Cause::kMemoryLimit;
  if (wasBusy_ && isShortage && failure.error != ECONNREFUSED) process_.reclaimer().onShortage();
}

Failure Stream::startLate(LateStart start) {
  auto& [accepted, allowed, wasAnnounced, isBulk, sent, received] = start;
  isBulk_ = isBulk;
  accepted_ = accepted;
  kernel_.onShared();
  const std::optional<Endpoints> endpoints = endpointsOf(socket());
  if (!endpoints) return {Cause::kBroken, ENOTCONN};
  if (!kernel_.loadCounts()) return {Cause::kUnverified, ECONNREFUSED};
  if (kernel_.sent() != sent || kernel_.received() != received)
    return {Cause::kNotHooked, ENOTSUP, "bytes have passed the hooks by"};
  if (!accepted) {
    Dial dial{.place = {endpoints->remote}};
    allowed.tcp = true;
    if (wasAnnounced) dial.route = Route::kLateShm;
    if (Failure failure =
            wasAnnounced ? Failure{} : findRoute(process_, *profile_, allowed, dial.place, dial.route))
      return failure;
    if (dial.route == Route::kDirect) return {Cause::kBroken, ENOTSUP};
    if (dial.route == Route::kRdma) return afterConnect(dial);
    dial.route = Route::kLateShm;
    return offerOnShm(dial).failure;
  }
  Failure failure = allowed.shm ? claimOnShm() : Failure{Cause::kClientUsedTcp, ECONNREFUSED};
  // A client that waits may have made its offer so lately that it is still on its way.
  const bool isOffered = process_.rdma().hasOffer(*endpoints) ||
                         (sent + received == 0 && purposeOf(socket()) != Purpose::kOrdinary);
  if (!failure || !allowed.rdma || !isOffered) return failure;
  failure = {};
  if (RdmaStream* stream = startOnRdma(*endpoints, kOfferAwaited, failure)) stream->awaitOffer();
  return failure;
}

// After a leave.

Stream::Start Stream::adopt(pid_t sender) {
  // What a Unix socket has carried before it came here can't be known. A sender without sdp-net may have kept
  // a descriptor, and would write past the hooks.
  const HandOverMark mark = markOf(socket());
  if (!endpointsOf(socket()) || (mark != HandOverMark::kLeftSdp && mark != HandOverMark::kReleased) ||
      !isMarkedBy(socket(), sender))
    return Start{{Cause::kPassedOn, ECONNREFUSED}};
  awaitsRelease_ = true;
  return Start{rejoin(ticketOf(socket()))};
}

Failure Stream::rejoin(const std::optional<join::RejoinTicket>& ticket) {
  kernel_.onShared();
  Failure failure{Cause::kPassedOn, ECONNREFUSED};
  std::optional<Endpoints> endpoints;
  if (!ticket) {
    Counterpart counterpart;
    return findCounterpart(endpoints, counterpart) || !endpoints ? failure
                                                                 : meetAgain(*endpoints, counterpart);
  }
  endpoints = endpointsOf(socket());
  RdmaStream* stream =
      endpoints && kernel_.loadCounts() ? startOnRdma(*endpoints, kOfferLifetime, failure) : nullptr;
  if (stream == nullptr) return failure;
  awaitsRelease_ ? stream->claim(*ticket, [this] { return isSoleHolder(); })
                 : stream->awaitClaim(ticket->secret);
  return {};
}

// The meeting on shared memory.

Failure Stream::findCounterpart(std::optional<Endpoints>& endpoints, Counterpart& counterpart) {
  endpoints = endpointsOf(socket());
  Failure failure = process_.peerSockets().find(socket(), endpoints, counterpart.socket);
  if (counterpart.socket.inode != 0) return {};
  counterpart.trusted = endpoints && isThroughDirectory(*profile_, {endpoints->remote});
  if (counterpart.trusted) return {};
  return failure ? failure : Failure{Cause::kClientUsedTcp, ECONNREFUSED};
}

// Either end may come first. It gets the name and offers, and the other claims.
Failure Stream::meetAgain(const Endpoints& endpoints, const Counterpart& counterpart) {
  const std::string name = meetingName(endpoints, counterpart.trusted ? profile_->directory : "");
  for (int tries = 0; tries < kMeetingTries; tries++) {
    Failure failure = startOffer({.name = name, .lifetime = kOfferLifetime});
    if (failure.error != EADDRINUSE) return failure;
    if (!isSoleHolder()) break;
    failure = startClaim(counterpart, name);
    if (failure.cause != Cause::kClientUsedTcp) return failure;
    sched_yield();  // the other end is between bind(2) and listen(2)
  }
  return {Cause::kPassedOn, ECONNREFUSED};
}

Failure Stream::startOffer(Offer::Terms terms) {
  auto& offer = stack_.create<Offer>(process_, static_cast<Holder&>(*this), std::move(terms));
  Failure failure = offer.start();
  failure ? offer.cancel() : void(meeting_ = &offer);
  return failure;
}

Failure Stream::startClaim(const Counterpart& counterpart, const std::string& name) {
  auto& claim = stack_.create<Claim>(process_, static_cast<Holder&>(*this), counterpart);
  Failure failure = claim.start(name);
  failure ? claim.cancel() : void(meeting_ = &claim);
  return failure;
}

bool Stream::isSoleHolder() const { return !awaitsRelease_ || markOf(socket()) == HandOverMark::kReleased; }

void Stream::onMet(std::unique_ptr<QueuePair> pair, const std::optional<Hello>& hello, uint32_t peerUid) {
  meeting_ = nullptr;
  if (peerUid != geteuid()) otherUser_ = peerUid;
  if (!kernel_.loadCounts()) {
    pair->reject(Cause::kUnverified);
    return onMeetingFailed({Cause::kUnverified, ECONNREFUSED, "the kernel can't say what it has carried"});
  }
  Settings settings = profile_->settings;
  settings.startsLarge = isBulk_;
  auto& joined = divert<join::JoinedStream>(
      stack_, settings, kernel_, static_cast<join::Diversion::Owner&>(*this), std::move(pair), hello);
  joined.setStaysClose(getOption(socket(), SOL_SOCKET, SO_SNDBUF) <= 2 * kSmallSendBuffer);
  // A refusal would fail a peer that does not allow TCP. So it joins, and returns before its first byte.
  if (process_.reclaimer().isCaptured()) joined.drain();
}

void Stream::onMeetingFailed(const Failure& failure) {
  meeting_ = nullptr;
  noteFailure(failure);
  tell(Event::kDeclined, failure);
  finish();
}

}  // namespace sdp::sockets
