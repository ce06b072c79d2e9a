#include "fabric/shm/service.h"

#include "fabric/os/socket_address.h"
#include "fabric/shm/pair.h"

namespace sdp::shm {
namespace {

constexpr uint16_t kFirstUnprivilegedPort = 1024;
// Past this many, the search for a free port could go round for ever.
constexpr size_t kMaxPeers = 64000;

}  // namespace

void Service::takeRequest(std::unique_ptr<Pair> pair) {
  if (!listening()) return pair->refuse(Refusal::kListenerGone);
  const Handshake request = pair->readHandshake();
  const Address local = toAddress(request.server);
  Address peer = toAddress(request.client);
  // Both addresses are only the client's word, so it may name none that TCP would have refused it.
  const bool plausible = local.port == options_.local.port && options_.covers(local) &&
                         isLocalAddress(local) && peer.family == local.family && isLocalAddress(peer);
  if (!plausible) return pair->refuse(Refusal::kNoListener);
  if (!claimPeer(peer)) return pair->refuse(peers_.contains(peer) ? Refusal::kPortTaken : Refusal::kBusy);
  pair->admit(local, peer);
  events_->onRequest(std::move(pair), std::span(request.privateData).first(kMaxRequestData));
}

// Ports go round in turn, so that one just closed is not seen again soon.
bool Service::claimPeer(Address& peer) {
  if (peers_.size() >= kMaxPeers) return false;
  if (peer.port != 0) return peers_.insert(peer).second;
  do {
    peer.port = nextPort_;
    nextPort_ = nextPort_ == UINT16_MAX ? kFirstUnprivilegedPort : nextPort_ + 1;
  } while (!peers_.insert(peer).second);
  return true;
}

}  // namespace sdp::shm
