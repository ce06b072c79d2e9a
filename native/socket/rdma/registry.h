#pragma once

#include <map>
#include <set>

#include "sdp/framed/messages.h"
#include "socket/rdma/keys.h"

namespace sdp::sockets {

class RdmaStream;
class PeerRoutes;

// All of a process's streams between hosts. While there are any, it listens on an RDMA port of its own for
// their peers' claims and paths, so that those find this process, whatever has become of the server's port.
class RdmaRegistry final : private ListenerEvents {
 public:
  explicit RdmaRegistry(engine::ProcessEngine& engine) : engine_(engine) {}

  engine::ProcessEngine& engine() const { return engine_; }
  // For a stream that needs to be found. Each success is matched by release().
  Failure listen(Fabric& fabric);
  void release();
  // With the addresses of the same family as `own`, other than that.
  resume::Contact contactFor(const Address& own) const;

  // A stream is known by its connection's addresses until it has joined, and by an id from then on.
  std::map<Endpoints, RdmaStream*> byEndpoints;
  std::map<uint64_t, RdmaStream*> byId;
  // By the peer's address and the id in its contact.
  std::map<std::pair<Address, uint64_t>, PeerRoutes*> routes;

  std::shared_ptr<Destination> destination(const Address& address);

  // A client's offer, which may come before its connection is accepted.
  struct Offer {
    uint16_t contactPort = 0;
    PortKey key{};
    Time expiresAt{};
  };
  void onOffer(const Endpoints& endpoints, const framed::Request& request, const Secret& listeners);
  bool hasOffer(const Endpoints& endpoints) const { return offers_.contains(endpoints); }
  std::optional<Offer> takeOffer(const Endpoints& endpoints);
  // Whether a client at that address has made an offer, and so may come for a key. A server that serves one
  // connection at a time may accept that much later.
  bool expectsKeyFetch(const Address& client) const;

 private:
  class Closer;

  void onRequest(std::unique_ptr<QueuePair> pair, Bytes bytes) override;

  engine::ProcessEngine& engine_;
  std::unique_ptr<Listener> listener_;
  Closer* closer_ = nullptr;
  uint64_t id_ = 0;
  size_t users_ = 0;
  std::map<Address, std::shared_ptr<Destination>> destinations_;
  std::map<Endpoints, Offer> offers_;
  std::set<Address> offeringHosts_;
};

}  // namespace sdp::sockets
