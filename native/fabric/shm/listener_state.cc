#include "fabric/shm/listener_state.h"

#include "fabric/os/socket_address.h"
#include "fabric/shm/pair.h"

namespace sdp::shm {
namespace {

constexpr size_t kMaxPeers = 64000;

}  // namespace

void ListenerState::takeRequest(std::unique_ptr<Pair> pair, const PeerUser& user) {
  if (!listening() || retired_) return pair->refuse(Refusal::kListenerGone);
  const Handshake request = pair->readHandshake();
  Refusal refusal = Refusal::kNone;
  if (options_.path.empty()) {
    refusal = claimAddresses(*pair, toAddress(request.server), toAddress(request.client));
  } else if (user.mayConnectTo(options_.path)) {
    pair->admit(Address::loopback(Family::kIpv4), Address::loopback(Family::kIpv4), nullptr);
  } else {
    refusal = Refusal::kNoListener;
  }
  if (refusal != Refusal::kNone) return pair->refuse(refusal);
  events_->onRequest(std::move(pair), std::span(request.privateData).first(kMaxRequestData));
}

// The client writes both addresses, so accept only those that a TCP connection could have had.
Refusal ListenerState::claimAddresses(Pair& pair, const Address& local, Address peer) {
  const bool fitsOrigin = origin_ == Origin::kThisNamespace
                              ? isLocalAddress(peer)
                              : isRoutable(local) && !peer.isWildcard() && !isLocalAddress(peer);
  const bool plausible = local.port == options_.local.port && options_.covers(local) &&
                         isLocalAddress(local) && peer.family == local.family && fitsOrigin;
  if (!plausible) return Refusal::kNoListener;
  if (peers_.size() >= kMaxPeers) return Refusal::kBusy;
  std::unique_ptr<ClientPorts::Lease> lease;
  if (peer.port == 0 && !choosePort(peer, lease)) return Refusal::kPortTaken;
  if (!peers_.insert(peer).second) return Refusal::kPortTaken;
  pair.admit(local, peer, std::move(lease));
  return Refusal::kNone;
}

// For a client that has reserved no port: an older release, or one that is short of ports or descriptors.
bool ListenerState::choosePort(Address& peer, std::unique_ptr<ClientPorts::Lease>& lease) {
  const Address server{.family = peer.family, .port = options_.local.port};
  lease = ports_.reserve(server);
  if (!lease) lease = ports_.share(server);
  if (lease) {
    peer.port = lease->port();
    // A client that has just died has lost its reservations, but may still be among the peers.
    if (!peers_.contains(peer)) return true;
    lease.reset();
  }
  for (size_t tries = 0; tries <= peers_.size(); tries++) {
    peer.port = ports_.nextOutsideEphemeralRange();
    if (!peers_.contains(peer)) return peer.port != 0;
  }
  return false;
}

}  // namespace sdp::shm
