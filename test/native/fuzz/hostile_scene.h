#pragma once

#include "fuzz/violations.h"
#include "support/raw_peer.h"
#include "support/scene.h"

namespace sdp::testing {

// The shipping core in either role, with a raw peer in the other.
struct HostileScene : Scene {
  HostileScene(RawPeer& peer, bool coreListens, const Settings& settings) : peer_(peer) {
    polledAlone_ = {clientFabric.get(), serverFabric.get()};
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
    requireOnlyProvokedViolations(network);
  }

  // Null unless the core's program has a connection.
  Program* program() {
    std::deque<Program>& programs = clients.empty() ? server.programs : clients;
    return programs.empty() || programs[0].connection == nullptr ? nullptr : &programs[0];
  }

  // Whether the core has let go of its connection, so that nothing which the peer does can reach it.
  bool over() { return peer_.closed && holdsNothing(); }

 private:
  RawPeer& peer_;
};

}  // namespace sdp::testing
