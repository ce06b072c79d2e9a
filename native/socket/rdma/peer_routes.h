#pragma once

#include <list>

#include "socket/rdma/registry.h"

namespace sdp::sockets {

// Finds a way to one peer process for all the streams that have lost theirs. Each dial makes a queue pair, so
// while no address is known to work, only one of them tries.
class PeerRoutes final : public Task {
 public:
  using Key = std::pair<Address, uint64_t>;

  static PeerRoutes& of(RdmaRegistry& registry, const Key& key);
  PeerRoutes(Stack& stack, RdmaRegistry& registry, Key key)
      : Task(stack), registry_(registry), key_(std::move(key)) {}

  void add(RdmaStream& stream);
  void remove(RdmaStream& stream);
  // A dial has been answered there, or all of one stream's dials have failed.
  void onAnswer(const Address& address);
  void onFailure();

 private:
  void run(Time now) override;

  RdmaRegistry& registry_;
  Key key_;
  std::list<RdmaStream*> waiting_;
  std::optional<Address> working_;
  Time nextTry_{};
  Time interval_{};
};

}  // namespace sdp::sockets
