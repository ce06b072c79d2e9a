#pragma once

#include "support/raw_peer.h"
#include "support/scene.h"

namespace sdp::testing {

// The shipping core in either role, with a raw peer in the other.
struct HostileScene : Scene {
  HostileScene(RawPeer& peer, bool coreListens, const Settings& settings) : peer_(peer) {
    if (coreListens) {
      listen(settings);
      peer.dial(*clientFabric, address);
    } else {
      peer.listen(*serverFabric, address);
      dial({.settings = settings, .retries = 1});
    }
    settle();
  }

  ~HostileScene() {
    finish();
    require(holdsNothing(), "all memory and slots come back, though the peer holds on");
    peer_.pair.reset();
    peer_.listener.reset();
    require(network.counts() == Counts{}, "every buffer, key and queue pair comes back");
    // The other rules are ones that the peer's lies about its buffers can make anyone break.
    for (const Violation& violation : network.violations()) {
      const Rule rule = violation.rule;
      require(rule == Rule::kNoReceivePosted || rule == Rule::kShortBuffer || rule == Rule::kBadRead,
              violation.what.c_str());
    }
  }

  // Null unless the core's program has a connection.
  Program* program() {
    std::deque<Program>& programs = clients.empty() ? server.programs : clients;
    return programs.empty() || programs[0].connection == nullptr ? nullptr : &programs[0];
  }

 private:
  RawPeer& peer_;
};

}  // namespace sdp::testing
