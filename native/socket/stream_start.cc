#include <sched.h>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "socket/announcement.h"
#include "socket/claim.h"
#include "socket/hand_over_mark.h"
#include "socket/stream.h"

namespace sdp::sockets {
namespace {

constexpr Time kOfferLifetime = std::chrono::seconds(60);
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

Failure Stream::started(Failure failure) {
  if (failure) finish();
  return failure;
}

Failure Stream::offer(const Place& destination, bool needsSdp, bool& worthWaiting) {
  const Profile& options = *profile_;
  const Time longestConnect =
      needsSdp ? options.attemptTimeout * (options.retries + 1) : options.fallbackDelay;
  Offer::Terms terms{.name = offerName(inodeOf(socket())),
                     .lifetime = std::max(kOfferLifetime, longestConnect),
                     .destination = announcedName(destination),
                     .promptWithin = options.fallbackDelay,
                     .endsAtReset = needsSdp};
  if (isThroughDirectory(options, destination)) {
    Endpoints endpoints{.local = {}, .remote = destination.address};
    if (Failure failure = chooseSource(socket(), endpoints.remote, endpoints.local)) return started(failure);
    terms.name = meetingName(endpoints, options.directory);
  }
  worthWaiting = needsSdp || options.fallbackDelayRaised || !process_.isUnresponsive(terms.destination);
  return started(startOffer(std::move(terms)));
}

Failure Stream::answer() {
  accepted_ = true;
  std::optional<Endpoints> endpoints;
  Counterpart counterpart;
  if (Failure failure = findCounterpart(endpoints, counterpart)) return started(failure);
  const std::string name = counterpart.trusted ? meetingName(*endpoints, profile_->directory)
                                               : offerName(counterpart.socket.inode);
  return started(startClaim(counterpart, name));
}

Failure Stream::adopt(pid_t sender) {
  // What a Unix socket has carried before it came here can't be known.
  if (!endpointsOf(socket())) return started({Cause::kPassedOn, ECONNREFUSED});
  // A sender without sdp-net may have kept a descriptor, and would write past the hooks.
  if (markOf(socket()) == HandOverMark::kNone || !isMarkedBy(socket(), sender))
    return started({Cause::kPassedOn, ECONNREFUSED});
  awaitsRelease_ = true;
  return started(rejoin());
}

Failure Stream::rejoin() {
  kernel_.onShared();
  std::optional<Endpoints> endpoints;
  Counterpart counterpart;
  if (findCounterpart(endpoints, counterpart) || !endpoints) return {Cause::kPassedOn, ECONNREFUSED};
  return meetAgain(*endpoints, counterpart);
}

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
  if (Failure failure = process_.checkDescriptors(socket())) return failure;
  if (Failure failure = process_.engine().startThread()) return failure;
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

void Stream::onMet(std::unique_ptr<QueuePair> pair, const std::optional<Hello>& hello) {
  meeting_ = nullptr;
  if (!kernel_.loadCounts()) {
    pair->reject(Cause::kUnverified);
    return onMeetingFailed({Cause::kUnverified, ECONNREFUSED, "the kernel can't say what it has carried"});
  }
  state_ = State::kJoining;
  resizes_ = 0;
  joined_.emplace(stack_, profile_->settings, kernel_, static_cast<join::JoinedStream::Owner&>(*this),
                  std::move(pair), hello);
}

void Stream::onMeetingFailed(const Failure& failure) {
  meeting_ = nullptr;
  tell(Event::kDeclined, failure);
  finish();
}

}  // namespace sdp::sockets
