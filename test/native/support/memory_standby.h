// The standby fabric in plain memory: links, and a network of its own for the queue pairs on them.
#pragma once

#include "fabric/standby.h"
#include "support/memory_fabric.h"

namespace sdp::testing {

class MemoryLink;
class MemoryStandby;

class StandbyNetwork {
 public:
  explicit StandbyNetwork(uint64_t seed = 1) : pairs(seed) { setConditions({}); }

  std::unique_ptr<MemoryStandby> openFabric(const Address& host);
  void setConditions(Conditions conditions);
  // As a firewall might.
  void resetLinks();
  size_t links() const { return links_.size(); }
  size_t linksUp() const;

  MemoryNetwork pairs;
  // If not, a link that connects finds a program that knows nothing of it.
  bool serversListen = true;

 private:
  friend MemoryLink;
  friend MemoryStandby;

  std::vector<MemoryLink*> links_;
  uint16_t reserved_ = 0;
};

class MemoryStandby final : public StandbyFabric {
 public:
  MemoryStandby(StandbyNetwork& network, const Address& host)
      : network_(network), pairs_(network.pairs.openFabric(host)) {}

  Opened<StandbyLink> reserve(const Address& local, const Address& server, const Secret& secret,
                              StandbyEvents& events) override;
  Opened<StandbyLink> expect(const Address& local, const Address& client, const Secret& secret,
                             StandbyEvents& events) override;
  bool claim(int) override { return false; }

  Opened<QueuePair> dial(const DialOptions& options, QueuePairEvents& events) override;
  Opened<Listener> listen(const ListenOptions&, ListenerEvents&) override {
    return {.failure = {Cause::kNoRoute}};
  }
  Opened<Listener> listenForResume(ListenerEvents& events) override {
    return pairs_->listenForResume(events);
  }
  bool poll() override;
  bool arm() override { return !hasNews_ && pairs_->arm(); }
  int descriptor() const override { return pairs_->descriptor(); }
  void onReadable() override { pairs_->onReadable(); }
  bool needsTrim() const override { return false; }
  void trim() override {}

  void die(Death death);

 private:
  friend MemoryLink;

  StandbyNetwork& network_;
  std::unique_ptr<MemoryFabric> pairs_;
  bool hasNews_ = false;
};

}  // namespace sdp::testing
