#pragma once

#include "support/memory_standby.h"

namespace sdp::testing {

// The ways in which a simulated network fails and recovers.
class Outages {
 public:
  struct Change {
    std::string what;
    bool resetsTcp = false;
  };

  Outages(Random& random, MemoryNetwork& rdma, StandbyNetwork& tcp)
      : random_(random), rdma_(rdma), tcp_(tcp) {}

  void addHost(const Address& address) { hosts_.push_back(address); }
  // Breaks or mends something, as the seed chooses.
  Change change();
  bool any() const;
  void mendAll();

 private:
  Random& random_;
  MemoryNetwork& rdma_;
  StandbyNetwork& tcp_;
  std::vector<Address> hosts_;
};

}  // namespace sdp::testing
