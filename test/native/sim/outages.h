#pragma once

#include "support/memory_fabric.h"

namespace sdp::testing {

// The ways in which a simulated network fails and recovers.
class Outages {
 public:
  Outages(Random& random, MemoryNetwork& rdma) : random_(random), rdma_(rdma) {}

  void addHost(const Address& address) { hosts_.push_back(address); }
  // Breaks or mends something, as the seed chooses, and says what.
  std::string change();
  bool any() const;
  void mendAll();

 private:
  Random& random_;
  MemoryNetwork& rdma_;
  std::vector<Address> hosts_;
};

}  // namespace sdp::testing
