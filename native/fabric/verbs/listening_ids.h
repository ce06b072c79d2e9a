// One port, listened to on each of the host's RDMA addresses that a listener covers, as those come and go.
#pragma once

#include <list>

#include "fabric/verbs/async_id.h"
#include "fabric/verbs/fabric_state.h"

namespace sdp::verbs {

// A wildcard id won't do, because the kernel extends it to every iWARP device, where it needs the TCP port.
// That fails the listen, or, for a device that comes later, leaves the device useless to the whole host.
class ListeningIds final : AddressWatch::Follower {
 public:
  // `options` and `requests` outlive this. `port` replaces the one in `options`, and if they differ,
  // iWARP is left out.
  ListeningIds(FabricState& fabric, const ListenOptions& options, uint16_t port, CmHandler& requests);
  ListeningIds(const ListeningIds&) = delete;
  ListeningIds& operator=(const ListeningIds&) = delete;
  ~ListeningIds();

  // After a failure, only destroy it.
  Failure start();
  bool reachable() const;
  // Those on which it listens now, but for the link-local ones.
  std::vector<Address> routableAddresses() const;

 private:
  struct Entry final : CmHandler {
    Entry(ListeningIds& owner, const OwnAddress& own) : owner(owner), own(own) {}
    void onCmEvent(CmEvent& event) override;

    ListeningIds& owner;
    const OwnAddress own;
    std::optional<AsyncId> id;
    bool starting = false;
    Failure failure;  // why it is to be replaced
  };

  void onAddresses(const OwnAddresses& addresses) override;
  bool wants(const Address& address) const;
  Failure listen(Entry& entry);
  void listenOnIwarp(Entry& entry);
  void lendTcpPort(bool lend) const;

  FabricState& fabric_;
  const ListenOptions& options_;
  const uint16_t port_;
  CmHandler& requests_;
  const bool mayUseIwarp_;
  std::shared_ptr<AddressWatch> watch_;
  std::list<Entry> entries_;
};

}  // namespace sdp::verbs
