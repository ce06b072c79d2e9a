#include "fabric/shm/shm.h"

#include <algorithm>
#include <unordered_map>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/shm/doorway.h"
#include "fabric/shm/rendezvous.h"

namespace sdp::shm {
namespace {

Failure otherUser(uint32_t user) {
  return {Cause::kOtherUser, EACCES, "the listener belongs to uid " + std::to_string(user)};
}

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
    Address peer = options.peer;
    // As in the kernel, 0.0.0.0 stands for the source address if there is one.
    if (peer.isWildcard() && peer.family == Family::kIpv4) peer.ip = options.local.ip;
    if (peer.isWildcard()) peer.ip = Address::loopback(peer.family).ip;
    if (!isLocalAddress(peer)) return {.failure = {Cause::kNoRoute, EHOSTUNREACH, "it is not on this host"}};

    const auto names = namesCovering(peer);
    std::shared_ptr<Link> link = findLink(names);
    if (!link) {
      if (Failure failure = openLink(names, options.allowUsers, link)) return {.failure = std::move(failure)};
    } else if (!isAllowed(link->peerUser(), options.allowUsers)) {
      return {.failure = otherUser(link->peerUser())};
    }
    return link->dial(sourceFor(peer, options.local), peer, events);
  }

  Opened<Listener> listen(const ListenOptions& options, ListenerEvents& events) override {
    auto doorway =
        std::make_unique<Doorway>(poller_, links_, doorways_, std::make_shared<Service>(options, events));
    if (Failure failure = doorway->listen()) return {.failure = std::move(failure)};
    return {std::move(doorway)};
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

  bool untidy() const override {
    return std::ranges::any_of(links_, [](const auto& link) { return link->untidy() || link->finished(); }) ||
           std::ranges::any_of(doorways_, &Doorway::untidy);
  }

  void tidy() override {
    std::ranges::for_each(doorways_, &Doorway::tidy);
    std::ranges::for_each(links_, &Link::tidy);
    dropFinishedLinks();
  }

 private:
  std::shared_ptr<Link> findLink(std::span<const std::string> names) {
    for (const std::string& name : names) {
      const auto found = linkByName_.find(name);
      std::shared_ptr<Link> link = found == linkByName_.end() ? nullptr : found->second.lock();
      if (link && link->reusable()) return link;
    }
    return nullptr;
  }

  Failure openLink(std::span<const std::string> names, const std::vector<uint32_t>& allowUsers,
                   std::shared_ptr<Link>& link) {
    Failure failure{Cause::kNoListener, ECONNREFUSED};
    for (const std::string& name : names) {
      if (!unconnected_) unconnected_ = openUnixSocket();
      if (!unconnected_) return systemFailure("socket");
      if (const int error = connectTo(unconnected_, name)) {
        if (error == EAGAIN) return {Cause::kBusy, EAGAIN};
        continue;
      }
      Descriptor socket = std::move(unconnected_);
      const uint32_t user = peerUser(socket);
      if (user == kUnknownUser) return systemFailure("getsockopt");
      if (!isAllowed(user, allowUsers)) {
        failure = otherUser(user);
        continue;
      }
      Opened<Region> region = Region::create();
      if (!region.value) return region.failure;
      if (Failure unsent = sendGreeting(socket, region.value->descriptor())) {
        // The server closed the link unread.
        if (unsent.error != EPIPE && unsent.error != ECONNRESET) return unsent;
      }
      link = Link::open(poller_, std::move(socket), std::move(region.value), user, nullptr);
      if (!link) return systemFailure("epoll_ctl");
      links_.push_back(link);
      linkByName_[name] = link;
      return {};
    }
    return failure;
  }

  void dropFinishedLinks() {
    if (std::erase_if(links_, [](const auto& link) { return link->finished(); }) == 0) return;
    std::erase_if(linkByName_, [](const auto& entry) { return entry.second.expired(); });
  }

  Poller poller_;
  std::vector<std::shared_ptr<Link>> links_;
  std::unordered_map<std::string, std::weak_ptr<Link>> linkByName_;
  std::vector<Doorway*> doorways_;
  Descriptor unconnected_;  // kept after a miss, so that looking for a listener that isn't there stays cheap
};

}  // namespace

Opened<Fabric> openFabric() {
  auto fabric = std::make_unique<ShmFabric>();
  if (fabric->descriptor() < 0) return {.failure = systemFailure("epoll_create1")};
  return {std::move(fabric)};
}

}  // namespace sdp::shm
