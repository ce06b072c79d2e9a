#include "fabric/shm/shm.h"

#include <fcntl.h>

#include <algorithm>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/shm/client_links.h"
#include "fabric/shm/listener.h"
#include "fabric/shm/pair.h"
#include "fabric/shm/rendezvous.h"

namespace sdp::shm {
namespace {

// The source that the kernel would choose for a local destination.
Address sourceFor(const Address& destination, const Address& wanted) {
  Address source = destination.isLoopback() ? Address::loopback(destination.family) : destination;
  if (!wanted.isWildcard()) source = wanted;
  source.port = wanted.port;
  return source;
}

class ShmFabric final : public Fabric {
 public:
  Opened<QueuePair> dial(const DialOptions& options, QueuePairEvents& events) override {
    if (!options.path.empty()) return dialPath(options, events);
    Address peer = options.peer;
    // As in the kernel, 0.0.0.0 stands for the source address if there is one.
    if (peer.isWildcard() && peer.family == Family::kIpv4) peer.ip = options.local.ip;
    if (peer.isWildcard()) peer.ip = Address::loopback(peer.family).ip;
    if (!isLocalAddress(peer)) return dialOtherNamespace(options, events);

    std::shared_ptr<Link> link;
    if (Failure failure = clientLinks_.linkTo(namesCovering(peer), options.allowUsers, link)) {
      return {.failure = std::move(failure)};
    }
    return dialOn(*link, sourceFor(peer, options.local), peer, events);
  }

  Opened<Listener> listen(const ListenOptions& options, ListenerEvents& events) override {
    auto listener = std::make_unique<UnixListener>(poller_, ports_, links_, listeners_, options, events);
    if (Failure failure = listener->listen()) return {.failure = std::move(failure)};
    return {std::move(listener)};
  }

  bool poll() override {
    bool any = false;
    // By index: a handler may dial, and so add a link.
    for (size_t i = 0; i < links_.size(); i++) any |= links_[i]->poll();
    return any;
  }

  bool arm() override {
    dropFinishedLinks();
    return std::ranges::all_of(links_, &Link::arm);
  }

  int descriptor() const override { return poller_.descriptor(); }
  void onReadable() override { poller_.dispatch(); }

  bool needsTrim() const override {
    return std::ranges::any_of(links_,
                               [](const auto& link) { return link->needsTrim() || link->finished(); }) ||
           std::ranges::any_of(listeners_, &UnixListener::needsTrim) || ports_.needsTrim() ||
           clientLinks_.needsTrim();
  }

  void trim() override {
    std::ranges::for_each(listeners_, &UnixListener::trim);
    std::ranges::for_each(links_, &Link::trim);
    dropFinishedLinks();
    ports_.trim();
    clientLinks_.trim();
  }

 private:
  Opened<QueuePair> dialOtherNamespace(const DialOptions& options, QueuePairEvents& events) {
    const Address& peer = options.peer;
    if (options.directory.empty() || !isRoutable(peer) || options.local.isLoopback()) {
      return {.failure = {Cause::kNoRoute, EHOSTUNREACH, "it is not on this host"}};
    }
    const std::string name = nameInDirectory(options.directory, peer);
    std::shared_ptr<Link> link;
    if (Failure failure = clientLinks_.linkTo(std::span(&name, 1), options.allowUsers, link)) {
      if (failure.cause != Cause::kNoListener) return {.failure = std::move(failure)};
      return {.failure = {Cause::kNotInDirectory, ECONNREFUSED, options.directory}};
    }
    const std::optional<Address> routed = routedSource(peer);
    if (!routed) return {.failure = {Cause::kNoRoute, errno, "this network namespace has no route to it"}};
    return dialOn(*link, sourceFor(*routed, options.local), peer, events);
  }

  // The kernel is asked each time, since a link outlasts a change of the file's permissions.
  Opened<QueuePair> dialPath(const DialOptions& options, QueuePairEvents& events) {
    const std::string name = nameForPath(options.path);
    if (name.empty() || faccessat(AT_FDCWD, options.path.c_str(), W_OK, AT_EACCESS) != 0) {
      return {.failure = {Cause::kNoListener, errno}};
    }
    std::shared_ptr<Link> link;
    if (Failure failure = clientLinks_.linkTo(std::span(&name, 1), options.allowUsers, link)) {
      return {.failure = std::move(failure)};
    }
    const Address nominal = Address::loopback(Family::kIpv4);
    Opened<Pair> dialed = link->dial(nominal, nominal, events);
    return {std::move(dialed.value), std::move(dialed.failure)};
  }

  Opened<QueuePair> dialOn(Link& link, Address local, const Address& peer, QueuePairEvents& events) {
    std::unique_ptr<ClientPorts::Lease> port;
    Descriptor addressClaim;
    if (local.port == 0) {
      port = ports_.reserve(peer);
      if (!port) port = ports_.share(peer);
      // With no port, the request leaves the choice to the server.
      if (port) local.port = port->port();
    } else if (Failure failure = claimAddressPair(local, peer, addressClaim)) {
      return {.failure = std::move(failure)};
    }
    Opened<Pair> dialed = link.dial(local, peer, events);
    if (dialed.value) dialed.value->holdPort(std::move(port), std::move(addressClaim));
    return {std::move(dialed.value), std::move(dialed.failure)};
  }

  void dropFinishedLinks() {
    if (std::erase_if(links_, [](const auto& link) { return link->finished(); }) == 0) return;
    clientLinks_.forgetClosed();
    if (links_.empty()) ports_.freeIdle();
  }

  Poller poller_;
  ClientPorts ports_;
  std::vector<std::shared_ptr<Link>> links_;
  ClientLinks clientLinks_{poller_, links_};
  std::vector<UnixListener*> listeners_;
};

}  // namespace

Opened<Fabric> openFabric() {
  auto fabric = std::make_unique<ShmFabric>();
  if (fabric->descriptor() < 0) return {.failure = systemFailure("epoll_create1")};
  return {std::move(fabric)};
}

}  // namespace sdp::shm
