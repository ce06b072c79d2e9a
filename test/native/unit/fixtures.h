#pragma once

#include <doctest/doctest.h>

#include <cerrno>

#include "support/raw_peer.h"
#include "support/scene.h"

namespace sdp::testing {

using namespace std::chrono_literals;

inline constexpr uint64_t kIdleBytes = kSmallBufferCount * (kSmallPayload + kHeaderSize);

// Every test ends with proof that the fabric's rules were kept, and that everything came back.
struct Checked : Scene {
  struct Ends {
    Program& client;
    Program& server;
  };

  ~Checked() {
    finish();
    peers.clear();
    CHECK(holdsNothing());
    CHECK(network.counts() == Counts{});
    for (const Violation& violation : network.violations()) FAIL_CHECK(violation.what);
    for (const Program& program : clients) CHECK_FALSE(program.corrupt);
    for (const Program& program : server.programs) CHECK_FALSE(program.corrupt);
  }

  Ends connect(const Settings& settings = {}) {
    if (!acceptor) listen(settings);
    Program& client = dial({.settings = settings});
    settle();
    require(client.connection != nullptr && !server.programs.empty(), "the two ends connect");
    return {client, server.programs.back()};
  }

  // A raw client that has been answered, and has not yet committed.
  RawPeer& dialRaw(const Hello& hello = {16, 2064, kAllFeatures}) {
    if (!acceptor) listen();
    peers.emplace_back(hello).dial(*clientFabric, address);
    settle();
    return peers.back();
  }

  Program& commit(RawPeer& peer) {
    peer.sendData(0);
    settle();
    require(!server.programs.empty(), "the server's program sees a client that has committed");
    return server.programs.back();
  }

  void stream(Program& from, uint64_t bytes) {
    from.write(bytes);
    settle();
  }

  const Counters& atClient = clientStack.counters();
  const Counters& atServer = serverStack.counters();
  std::deque<RawPeer> peers;
};

}  // namespace sdp::testing
