#pragma once

#include <memory>
#include <set>

#include "fabric/fabric.h"
#include "fabric/os/client_ports.h"
#include "fabric/os/peer_user.h"
#include "fabric/shm/layout.h"

namespace sdp::shm {

class Pair;

// How a client reached the listener, which decides what addresses it may claim.
enum class Origin : uint8_t { kThisNamespace, kDirectory };

// What a listener's links share, and keep after it has closed: whom to admit, and the addresses in use.
class ListenerState {
 public:
  ListenerState(ListenOptions options, ListenerEvents& events, ClientPorts& ports,
                Origin origin = Origin::kThisNamespace)
      : options_(std::move(options)), events_(&events), ports_(ports), origin_(origin) {}

  const ListenOptions& options() const { return options_; }
  bool listening() const { return events_ != nullptr; }
  void stop() { events_ = nullptr; }
  // Has each of its clients open a new link for the next connection.
  void retire() { retired_ = true; }
  bool takesLinksFrom(Origin origin) const { return !retired_ && origin == origin_; }

  void takeRequest(std::unique_ptr<Pair> pair, const PeerUser& user);
  void releasePeer(const Address& peer) { peers_.erase(peer); }

 private:
  Refusal claimAddresses(Pair& pair, const Address& local, Address peer);
  bool choosePort(Address& peer, std::unique_ptr<ClientPorts::Lease>& lease);

  ListenOptions options_;
  ListenerEvents* events_;
  ClientPorts& ports_;
  std::set<Address> peers_;
  Origin origin_;
  bool retired_ = false;
};

}  // namespace sdp::shm
