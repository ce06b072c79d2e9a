#pragma once

#include "fuzz/violations.h"
#include "support/scene.h"

namespace sdp::testing {

constexpr Address hostAt(uint8_t network, uint8_t host, uint16_t port = 7) {
  return {.ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 10, network, 0, host}, .port = port};
}

// Each of the two honest hosts has a spare adapter. The ports are those at which they listen for resuming.
inline constexpr Address kClientHost = hostAt(0, 1, 20001);
inline constexpr Address kServerHost = hostAt(0, 2, 20000);
inline constexpr Address kClientSpare = hostAt(1, 1, kClientHost.port);
inline constexpr Address kServerSpare = hostAt(1, 2, kServerHost.port);
inline constexpr Address kServerProgram = hostAt(0, 2);
inline constexpr Address kLiarHost = hostAt(0, 3);
inline constexpr Address kStrangerHost = hostAt(0, 4);

struct ResumeNetworks {
  ResumeNetworks() {
    clientRdma->addAddress(kClientSpare);
    serverRdma->addAddress(kServerSpare);
  }

  MemoryNetwork rdma;
  std::unique_ptr<MemoryFabric> clientRdma = rdma.openFabric(kClientHost);
  std::unique_ptr<MemoryFabric> serverRdma = rdma.openFabric(kServerHost);
  std::unique_ptr<MemoryFabric> liarRdma = rdma.openFabric(kLiarHost);
  std::unique_ptr<MemoryFabric> strangerRdma = rdma.openFabric(kStrangerHost);
};

// Two shipping stacks whose streams can resume, on a network with two other hosts.
class ResumeScene : public ResumeNetworks, public Loops {
 public:
  static constexpr Time kResumeTimeout = std::chrono::seconds(20);

  ResumeScene()
      : Loops(*clientRdma, *serverRdma, kServerProgram),
        settings{.recvWindow = 4096,
                 .rcvbufScale = 4,
                 .maxRecvSize = 4096,
                 .zeroCopyThreshold = 6000,
                 .sendBuffer = 8192,
                 .readSize = 2048,
                 .resumeTimeout = kResumeTimeout} {
    polledAlone_ = {clientRdma.get(), serverRdma.get(), liarRdma.get(), strangerRdma.get()};
    clientStack.setRegistry(clientRegistry_);
    serverStack.setRegistry(serverRegistry_);
  }

  ~ResumeScene() {
    letGo();
    require(holdsNothing(), "all memory and slots come back");
    require(rdma.counts() == Counts{}, "every buffer, key, queue pair and listener comes back");
    requireOnlyProvokedViolations(rdma);
  }

  // Makes the stream that must come to no harm: clients[0] to server.programs[0].
  void connectBystander() {
    listen(settings);
    dial({.settings = settings});
    settle();
    require(clients[0].connection != nullptr && clients[0]->resumable(), "the bystander can resume");
    clientContact = clientRegistry_.contactFor(kClientHost);
    serverContact = serverRegistry_.contactFor(kServerHost);
    require(clientContact.port == kClientHost.port && serverContact.port == kServerHost.port,
            "the honest hosts listen where the others expect them");
  }

  void cut(const Address& host) {
    rdma.cut(host);
    cuts_.push_back(host);
  }

  void loseServerRdma() {
    cut(kServerHost);
    cut(kServerSpare);
    rdma.breakPairs(
        [](const Address&, const Address& peer) {
          return peer.sameHost(kServerHost) || peer.sameHost(kServerSpare);
        },
        ETIMEDOUT);
  }

  void mend() {
    for (const Address& host : std::exchange(cuts_, {})) rdma.mend(host);
  }

  // As pass(), but the cuts heal before they could add up to the bystander's resumeTimeout.
  void passWithoutTimeout(Time duration) {
    const Time whileCut = cuts_.empty() ? Time{} : std::min(duration, outageLeft_);
    pass(whileCut);
    outageLeft_ -= whileCut;
    if (whileCut == duration) return;
    mend();
    pass(duration - whileCut);
  }

  // Whether `condition` comes to hold within `limit`.
  bool eventually(Time limit, const auto& condition) {
    const Time until = now + limit;
    for (settle(); !condition() && now < until;) pass(std::chrono::milliseconds(500));
    return condition();
  }

  const Settings settings;
  // Any peer is told these.
  resume::Contact clientContact;
  resume::Contact serverContact;

 private:
  resume::Registry clientRegistry_{clientStack, *clientRdma, Secret{std::byte{1}}};
  resume::Registry serverRegistry_{serverStack, *serverRdma, Secret{std::byte{2}}};
  std::vector<Address> cuts_;
  Time outageLeft_ = kResumeTimeout * 2 / 5;
};

}  // namespace sdp::testing
