#include "socket/rdma/rdma_stream.h"

#include "fabric/os/random_id.h"

namespace sdp::sockets {
namespace {

using framed::Path;
using framed::Proof;
using framed::Request;

// The kernel repeats a request that was lost once in this time.
constexpr Time kOfferTimeout = std::chrono::seconds(6);
constexpr Time kBusyCheck = std::chrono::milliseconds(5);
constexpr Time kLongestClaimDelay = std::chrono::milliseconds(500);
// Each has a token. With so few, a stranger can hardly hit on an urgent byte that a plain client sends.
constexpr size_t kMostClaims = 4;

Address withPort(Address address, uint16_t port) {
  address.port = port;
  return address;
}

// Whoever rejected it will send no token.
bool wasRejected(const Path& path) {
  return path.closed() && !path.connection().wasOpen() && path.connection().failure().error == ECONNREFUSED;
}

}  // namespace

RdmaStream::RdmaStream(const Parts& parts, Time lifetime)
    : FramedStream(parts.registry.engine().stack(), parts.fabric, parts.profile->settings, parts.tcp,
                   parts.owner),
      registry_(parts.registry),
      profile_(parts.profile),
      endpoints_(parts.endpoints),
      expiresAt_(engine::steadyNow() + lifetime) {
  registry_.byEndpoints[endpoints_] = this;
  owner_.onWorkDue();
}

RdmaStream::~RdmaStream() {
  stopSeeking();
  const auto forget = [this](auto& map, const auto& key) {
    if (const auto found = map.find(key); found != map.end() && found->second == this) map.erase(found);
  };
  forget(registry_.byEndpoints, endpoints_);
  forget(registry_.byId, idOf(claims_));
  if (offerDial_ && !offeredKey_) destination_->busyUntil = {};
  if (listens_) registry_.release();
}

bool RdmaStream::listen() {
  const Failure failure = listens_ ? Failure{} : registry_.listen(fabric_);
  if (failure) decline(failure);
  return listens_ = !failure;
}

Time RdmaStream::findPaths(Time now) {
  if (welcomed()) return runPaths(now);
  if (proof_.committed()) return kNever;
  if (now >= expiresAt_) {
    decline(rejoins_  ? Failure{Cause::kPassedOn, ECONNREFUSED}
            : claims_ ? Failure{Cause::kClientUsedTcp, ECONNREFUSED}
                      : Failure{Cause::kTimeout, ETIMEDOUT});
    return kNever;
  }
  return std::min(expiresAt_, claims_ ? runClaims(now) : runOffer(now));
}

// The offering end.

void RdmaStream::offer(bool needsSdp) {
  destination_ = registry_.destination(endpoints_.remote);
  // With no TCP to turn to, it tries whatever has happened to others.
  if (needsSdp) destination_->refusedUntil = {};
  offerDue_ = listen();
}

void RdmaStream::awaitClaim(const Secret& secret) {
  rejoins_ = true;
  secret_ = secret;
  listen();
}

Time RdmaStream::runOffer(Time now) {
  if (offerDial_) {
    const Failure answer = offerDial_->answer(now);
    if (!answer) return offerDial_->deadline();
    onOfferAnswered(answer, now);
  }
  if (!offerDue_ && !keyWanted_) return kNever;
  if (now < destination_->refusedUntil) {
    decline(destination_->refusal);
    return kNever;
  }
  if (now < destination_->busyUntil) return now + kBusyCheck;
  const std::optional<PortKey> key = destination_->key(now);
  // Another stream may have fetched a newer key meanwhile.
  if (std::exchange(keyWanted_, false) && (!key || (offeredKey_ && key->id == offeredKey_->id))) {
    context_.stack.create<KeyFetch>(registry_.engine().control(), endpoints_, destination_);
    offerDue_ = true;
    return now + kBusyCheck;
  }
  offerDue_ = false;
  if (offersLeft_-- == 0) {
    decline({Cause::kUnproven, ECONNREFUSED, "its claim was not signed with the TCP server's key"});
    return kNever;
  }
  offeredKey_ = key;
  // A host that ignores RDMA must not be sent a queue pair's worth for every connection.
  if (!key) destination_->busyUntil = now + kOfferTimeout;
  const Request request{.kind = Request::Kind::kOffer,
                        .ownPort = endpoints_.local.port,
                        .peerPort = endpoints_.remote.port,
                        .contactPort = registry_.contactFor(endpoints_.local).port,
                        .id = key ? key->id : 0};
  const DialOptions options{.peer = endpoints_.remote,
                            .local = withPort(endpoints_.local, 0),
                            .tuning = profile_->tuning,
                            .mayUseTcp = true};
  offerDial_ = std::make_unique<OfferDial>(fabric_, options, request, owner_, now + kOfferTimeout);
  return offerDial_->deadline();
}

void RdmaStream::onOfferAnswered(const Failure& answer, Time now) {
  offerDial_.reset();
  if (!offeredKey_) destination_->busyUntil = {};
  if (answer.cause == Cause::kUnproven) return;
  destination_->onRefused(answer, now);
  decline(answer);
}

void RdmaStream::onClaim(std::unique_ptr<QueuePair> pair, const Request& request) {
  if (claims_ || proof_.step() != Proof::Step::kIdle || state() != State::kJoining ||
      context_.tcp.isShutDown())
    return pair->reject(Cause::kNoStream);
  const Secret key = rejoins_ ? secret_ : offeredKey_.value_or(PortKey{}).secret;
  const bool hasKey = rejoins_ || offeredKey_;
  if (!hasKey || request.signature != request.sign(key, pair->peerAddress(), pair->localAddress(), false)) {
    // The key is fetched only now, so that a server which doesn't have this connection never sees another.
    keyWanted_ = !rejoins_ && !offerDue_;
    owner_.onWorkDue();
    return pair->reject(Cause::kUnproven);
  }
  Path& path = addPath(request, key);
  path.accept(std::move(pair), profile_->tuning);
  if (path.closed()) return decline(path.connection().failure());
  offerDue_ = keyWanted_ = false;
  proof_.sendToken(request.token);
}

// The claiming end.

bool RdmaStream::awaitOffer() {
  claims_ = true;
  offer_ = registry_.takeOffer(endpoints_);
  return offer_.has_value();
}

void RdmaStream::claim(const join::RejoinTicket& ticket, std::function<bool()> isSoleHolder) {
  claims_ = rejoins_ = true;
  isSoleHolder_ = std::move(isSoleHolder);
  offer_ = {.contactPort = ticket.port, .key = {.secret = ticket.secret}};
}

void RdmaStream::onOffer(const RdmaRegistry::Offer& offer) {
  if (!claims_ || rejoins_) return;
  offer_ = offer;
  owner_.onWorkDue();
}

Time RdmaStream::runClaims(Time now) {
  for (Path& path : paths_) {
    if (path.answered()) path.connection().commit();
  }
  const auto rejected = std::ranges::find_if(paths_, wasRejected);
  if (rejected != paths_.end()) paths_.erase(rejected);
  // This end can't use RDMA, as after a change of user. If it was only a stranger's port, TCP goes on anyway.
  const auto failed = std::ranges::find_if(
      paths_, [](const Path& path) { return path.closed() && !path.connection().wasOpen(); });
  if (failed != paths_.end() && failed->connection().failure().cause != Cause::kTimeout &&
      !wasRejected(*failed)) {
    decline(failed->connection().failure());
    return kNever;
  }
  if (!offer_ || paths_.size() == kMostClaims || context_.tcp.isShutDown()) return kNever;
  if (!rejoins_) {
    const RdmaRegistry::Offer offer = *std::exchange(offer_, std::nullopt);
    dialClaim(offer.contactPort, offer.key);
    return kNever;
  }
  // The peer may still be finishing the leave, and the sender may still have its descriptor.
  if (!paths_.empty()) return kNever;
  if (now < claimAt_) return claimAt_;
  claimAt_ = now + std::exchange(claimDelay_, std::min(2 * claimDelay_, kLongestClaimDelay));
  if (isSoleHolder_()) dialClaim(offer_->contactPort, offer_->key);
  return claimAt_;
}

void RdmaStream::dialClaim(uint16_t port, const PortKey& key) {
  if (!listen()) return;
  std::byte token{};
  do {
    token = std::byte(framed::kFirstToken + unguessable<uint8_t>() % framed::kTokenCount);
  } while (std::ranges::any_of(paths_, [&](const Path& path) { return path.request().token == token; }));
  const Request request{.kind = Request::Kind::kClaim,
                        .token = token,
                        .ownPort = endpoints_.local.port,
                        .peerPort = endpoints_.remote.port,
                        .id = key.id};
  addPath(request, key.secret)
      .dial(fabric_, {.peer = withPort(endpoints_.remote, port),
                      .local = withPort(endpoints_.local, 0),
                      .tuning = profile_->tuning,
                      .mayUseTcp = true});
  proof_.expectTokens();
}

// The Welcome.

framed::Welcome RdmaStream::ownWelcome() {
  if (claims_) {
    secret_ = unguessable<Secret>();
    registry_.byId[idOf(claims_)] = this;
  }
  return {.secret = claims_ ? secret_ : Secret{}, .contact = registry_.contactFor(endpoints_.local)};
}

void RdmaStream::onWelcome(const framed::Welcome& welcome) {
  peerContact_ = welcome.contact;
  if (claims_) return;
  secret_ = welcome.secret;
  // The peer chose the secret, and so could choose another stream's id if it knew that one's.
  registry_.byId.try_emplace(idOf(claims_), this);
}

std::optional<join::RejoinTicket> RdmaStream::rejoinTicket() const {
  return rejoin() == Rejoin::kPossible ? std::optional(join::RejoinTicket{secret_, peerContact_.port})
                                       : std::nullopt;
}

}  // namespace sdp::sockets
