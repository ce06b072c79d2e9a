#pragma once

#include "sdp/resume/registry.h"
#include "support/memory_fabric.h"
#include "support/program.h"
#include "support/require.h"

namespace sdp::testing {

// A client loop and a server loop with a fake clock, on any two fabrics.
class Loops {
 public:
  static constexpr Time kAcceptTimeout = std::chrono::seconds(4);

  Loops(Fabric& clientFabric, Fabric& serverFabric, const Address& address)
      : address(address), clientFabric_(clientFabric), serverFabric_(serverFabric) {}

  Failure listen(const Settings& settings = {}, uint32_t backlog = 16) {
    acceptor.emplace(serverStack, settings, kAcceptTimeout, server);
    return acceptor->listen(serverFabric_, {.local = address, .backlog = backlog, .tuning = kReads});
  }

  Program& dial(Dialer::Plan plan = {}) {
    plan.options = {.peer = address, .tuning = kReads};
    clientStack.create<Dialer>(clientFabric_, plan, clients.emplace_back());
    return clients.back();
  }

  bool turnClient() { return turn(clientFabric_, clientStack); }
  bool turnServer() { return turn(serverFabric_, serverStack); }

  // Runs until nothing more happens without time passing.
  void settle() {
    if (!polledAlone_.empty()) return settleByPolling();
    for (int turns = 0, idle = 0; idle < 2; turns++) {
      require(turns < 100'000, "the loops come to rest");
      const bool clientWorked = turnClient();
      idle = turnServer() || clientWorked ? 0 : idle + 1;
    }
  }

  void pass(Time duration) {
    const Time until = now + duration;
    for (settle(); now < until; settle()) {
      const Time next = std::min({until, clientStack.deadline(), serverStack.deadline()});
      require(next > now, "no timer stays due, which would spin the loop");
      now = next;
    }
  }

  void finish() {
    pass(std::chrono::minutes(2));
    letGo();
  }

  // Lets go of everything, and waits out every timer.
  void letGo() {
    acceptor.reset();
    for (auto* programs : {&clients, &server.programs}) {
      for (Program& program : *programs) {
        if (program.connection != nullptr) program.abort();
      }
    }
    pass(std::chrono::minutes(2));
  }

  bool holdsNothing() {
    return clientBudget.bytes + serverBudget.bytes == 0 &&
           clientBudget.largeSockets + serverBudget.largeSockets == 0 &&
           clientStack.counters().connections + serverStack.counters().connections == 0;
  }

  static constexpr Tuning kReads{.responderResources = kDeviceMaximum, .initiatorDepth = kDeviceMaximum};

  Address address;
  Time now{};
  Budget clientBudget;
  Budget serverBudget;
  Stack clientStack{clientBudget};
  Stack serverStack{serverBudget};
  std::deque<Program> clients;
  Server server;
  std::optional<Acceptor> acceptor;

 protected:
  // Every fabric of a scene in which no news shows only on a descriptor. It then settles in far fewer polls.
  std::vector<Fabric*> polledAlone_;

 private:
  void settleByPolling() {
    for (int turns = 0;; turns++) {
      require(turns < 100'000, "the loops come to rest");
      bool worked = false;
      for (Fabric* fabric : polledAlone_) worked |= fabric->poll();
      worked |= clientStack.run(now);
      worked |= serverStack.run(now);
      if (!worked) return;
    }
  }

  static bool poll(Fabric& fabric) {
    if (fabric.poll()) return true;
    fabric.onReadable();
    return fabric.poll();
  }

  bool turn(Fabric& fabric, Stack& stack) const {
    const bool any = poll(fabric);
    return stack.run(now) || any;
  }

  Fabric& clientFabric_;
  Fabric& serverFabric_;
};

struct MemoryFabrics {
  MemoryNetwork network;
  std::unique_ptr<MemoryFabric> clientFabric = network.openFabric();
  std::unique_ptr<MemoryFabric> serverFabric = network.openFabric();
};

// The same on the in-memory fabric.
struct Scene : MemoryFabrics, Loops {
  Scene() : Loops(*clientFabric, *serverFabric, {.ip = Address::loopback(Family::kIpv4).ip, .port = 7}) {}
};

}  // namespace sdp::testing
