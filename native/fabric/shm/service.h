#pragma once

#include <memory>
#include <set>

#include "fabric/fabric.h"

namespace sdp::shm {

class Pair;

// What a listener's links share, and keep after it has closed: whom to admit, and the addresses in use.
class Service {
 public:
  Service(ListenOptions options, ListenerEvents& events) : options_(std::move(options)), events_(&events) {}

  const ListenOptions& options() const { return options_; }
  bool listening() const { return events_ != nullptr; }
  void stop() { events_ = nullptr; }

  void takeRequest(std::unique_ptr<Pair> pair);
  void releasePeer(const Address& peer) { peers_.erase(peer); }

 private:
  bool claimPeer(Address& peer);

  ListenOptions options_;
  ListenerEvents* events_;
  std::set<Address> peers_;
  uint16_t nextPort_ = 32768;
};

}  // namespace sdp::shm
