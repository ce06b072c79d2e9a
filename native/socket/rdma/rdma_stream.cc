#include "socket/rdma/rdma_stream.h"

#include "fabric/os/random_id.h"
#include "socket/rdma/notice.h"

namespace sdp::sockets {
namespace {

using framed::Path;
using framed::Proof;
using framed::Request;

// Each holds a queue pair. A host that is not known to have sdp-net gets one at a time.
constexpr uint32_t kMostUnansweredOffers = 64;
// So many offers are kept for after a change of key.
constexpr uint32_t kOffersForKey = 2;
constexpr Time kClaimAwaited = std::chrono::milliseconds(500);
constexpr Time kBusyCheck = std::chrono::milliseconds(5);
constexpr Time kLongestClaimDelay = std::chrono::milliseconds(500);
// Each has a token. With so few, a stranger can hardly hit on an urgent byte that a plain client sends.
constexpr size_t kMostClaims = 4;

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
  needsSdp_ = needsSdp;
  if (needsSdp) destination_->refusedUntil = {};
  offerDue_ = listen();
}

void RdmaStream::awaitClaim(const Secret& secret) {
  rejoins_ = true;
  secret_ = secret;
  listen();
}

Time RdmaStream::runOffer(Time now) {
  if (!offerDue_ && !keyWanted_) return kNever;
  if (now < retryAt_) return retryAt_;
  if (now < destination_->refusedUntil) {
    decline(destination_->refusal);
    return kNever;
  }
  const std::optional<PortKey> key = destination_->key(now);
  if (destination_->isFetchingKey || destination_->unansweredOffers >= (key ? kMostUnansweredOffers : 1))
    return now + kBusyCheck;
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
  notify({.kind = Request::Kind::kOffer,
          .contactPort = registry_.contactFor(endpoints_.local).port,
          .id = key ? key->id : 0},
         endpoints_.remote.port, {});
  return kNever;
}

// kUnproven means that the peer has sdp-net, and that the handshake goes on.
void RdmaStream::notify(Request request, uint16_t port, const Secret& secret) {
  request.ownPort = endpoints_.local.port;
  request.peerPort = endpoints_.remote.port;
  if (destination_) destination_->unansweredOffers++;
  const auto onAnswer = [&registry = registry_, endpoints = endpoints_, destination = destination_](
                            const Failure& answer, Time now) {
    if (destination) destination->unansweredOffers--;
    const auto found = registry.byEndpoints.find(endpoints);
    if (found != registry.byEndpoints.end() && found->second->triesAgainAfter(answer, now)) return;
    if (destination && answer.cause != Cause::kUnproven) destination->onRefused(answer, now);
  };
  context_.stack.create<Notice>(fabric_, dialOptions(endpoints_.remote.withPort(port)), request, secret,
                                onAnswer);
}

// When a shared port's owner goes, the port has no listener for a moment, and then one that the other servers
// have yet to find. A client without TCP waits that out, and also repeats an offer that was lost.
bool RdmaStream::triesAgainAfter(const Failure& answer, Time now) {
  const bool hasClaim = proof_.step() != Proof::Step::kIdle || keyWanted_;
  // A claim is as good as the answer that was lost.
  if (answer.cause == Cause::kTimeout && hasClaim) return true;
  const bool wasTaken = answer.cause == Cause::kUnproven;
  const bool hasSpareOffers = offersLeft_ > kOffersForKey;
  const bool wasLost = answer.cause == Cause::kTimeout && hasSpareOffers;
  const bool mayPass = wasTaken ? hasSpareOffers : answer.cause == Cause::kNoListener && offersLeft_ > 0;
  const bool again = needsSdp_ && !hasClaim && (wasLost || (offeredKey_ && mayPass));
  if (again) {
    offerDue_ = true;
    retryAt_ =
        now + std::max(std::exchange(retryDelay_, 4 * retryDelay_), wasTaken ? kClaimAwaited : Time::zero());
    owner_.onWorkDue();
  }
  if (!again && !wasTaken) decline(refusal_ ? refusal_ : answer);
  return again;
}

DialOptions RdmaStream::dialOptions(const Address& peer) const {
  const Address local =
      peer.sameHost(endpoints_.remote) ? endpoints_.local.withPort(0) : Address{.family = peer.family};
  return {.peer = peer, .local = local, .tuning = profile_->tuning, .mayUseTcp = true};
}

void RdmaStream::onClaim(std::unique_ptr<QueuePair> pair, const Request& request) {
  if (claims_ || proof_.step() != Proof::Step::kIdle || state() != State::kJoining ||
      context_.tcp.isShutDown())
    return pair->reject(Cause::kNoStream);
  const Secret key = rejoins_ ? secret_ : offeredKey_.value_or(PortKey{}).secret;
  const bool hasKey = rejoins_ || offeredKey_;
  if (!hasKey || request.signature != request.sign(key, pair->peerAddress(), pair->localAddress(), false)) {
    // The key is fetched only now, so that a server which doesn't have this connection never sees another.
    keyWanted_ = !rejoins_;
    retryAt_ = {};
    owner_.onWorkDue();
    return pair->reject(Cause::kUnproven);
  }
  if (request.kind == Request::Kind::kRefusal) {
    pair->reject(Cause::kNoStream);
    const auto cause = static_cast<framed::Refusal>(request.token);
    return decline({cause == framed::Refusal::kMemoryLimit    ? Cause::kMemoryLimit
                    : cause == framed::Refusal::kLockedMemory ? Cause::kLockedMemory
                                                              : Cause::kNoListener,
                    ECONNREFUSED, "at the server"});
  }
  Path& path = addPath(request, key);
  path.accept(std::move(pair), profile_->tuning);
  if (path.closed()) return decline(path.connection().failure());
  offerDue_ = keyWanted_ = false;
  proof_.sendToken(request.token);
}

// The claiming end.

void RdmaStream::awaitOffer() {
  claims_ = true;
  offer_ = registry_.takeOffer(endpoints_);
  claimDue_ = offer_.has_value();
}

void RdmaStream::claim(const join::RejoinTicket& ticket, std::function<bool()> isSoleHolder) {
  claims_ = rejoins_ = true;
  isSoleHolder_ = std::move(isSoleHolder);
  offer_ = {.contactPort = ticket.port, .key = {.secret = ticket.secret}};
}

void RdmaStream::onOffer(const RdmaRegistry::Offer& offer) {
  if (!claims_ || rejoins_) return;
  offer_ = offer;
  claimDue_ = true;
  owner_.onWorkDue();
}

Time RdmaStream::runClaims(Time now) {
  for (Path& path : paths_) {
    if (path.answered()) path.connection().commit();
  }
  for (auto path = paths_.begin(); path != paths_.end();) {
    const Failure why =
        path->closed() && !path->connection().wasOpen() ? path->connection().failure() : Failure{};
    // After any other failure the claim may have arrived, and its token may still come.
    const bool isOwn =
        why && why.error != ECONNREFUSED && why.cause != Cause::kTimeout && why.cause != Cause::kBroken;
    if (isOwn) refuse(why);
    path = isOwn || why.error == ECONNREFUSED ? paths_.erase(path) : std::next(path);
  }
  if (paths_.size() == kMostClaims || context_.tcp.isShutDown()) return kNever;
  if (!rejoins_) {
    if (std::exchange(claimDue_, false)) dialClaim(offer_->contactPort, offer_->key);
    return kNever;
  }
  // The peer may still be finishing the leave, and the sender may still have its descriptor.
  if (!paths_.empty()) return kNever;
  if (now < retryAt_) return retryAt_;
  retryAt_ = now + std::exchange(retryDelay_, std::min(2 * retryDelay_, kLongestClaimDelay));
  if (isSoleHolder_()) dialClaim(offer_->contactPort, offer_->key);
  return retryAt_;
}

// This end can't use RDMA. Telling the client so saves it a wait.
void RdmaStream::refuse(const Failure& why) {
  refusal_ = why;
  const framed::Refusal cause = why.cause == Cause::kMemoryLimit    ? framed::Refusal::kMemoryLimit
                                : why.cause == Cause::kLockedMemory ? framed::Refusal::kLockedMemory
                                                                    : framed::Refusal::kOther;
  notify({.kind = Request::Kind::kRefusal, .token = std::byte(cause), .id = offer_->key.id},
         offer_->contactPort, offer_->key.secret);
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
  addPath(request, key.secret).dial(fabric_, dialOptions(endpoints_.remote.withPort(port)));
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
