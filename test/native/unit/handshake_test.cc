#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

TEST_CASE_FIXTURE(Checked, "dial: a refusal is not retried") {
  RawPeer& other = peers.emplace_back();
  SUBCASE("nothing listens") {}
  SUBCASE("another RDMA program listens") {
    other.privateData.emplace(8, std::byte{0x55});
    other.listen(*serverFabric, address);
  }
  const Program& client = dial();
  settle();
  REQUIRE(client.dialFailure);
  CHECK(client.dialFailure->error == ECONNREFUSED);
  CHECK(network.totals().requests == 1);
}

TEST_CASE_FIXTURE(Checked, "dial: a silent host gets retries + 1 attempts, each of its full time") {
  listen();
  network.conditions.lostRequestPercent = 100;
  const Program& client = dial({.attemptTimeout = cmTimeout(16), .retries = 3});
  pass(4 * cmTimeout(16) - 1us);
  CHECK_FALSE(client.dialFailure);
  CHECK(network.counts().pairs == 1);
  pass(1us);
  REQUIRE(client.dialFailure);
  CHECK(client.dialFailure->error == ETIMEDOUT);
  CHECK(network.totals().requests == 4);
}

TEST_CASE_FIXTURE(Checked, "dial: a retry makes up for a lost request") {
  listen();
  network.conditions.lostRequestPercent = 100;
  const Program& client = dial();
  settle();
  network.conditions.lostRequestPercent = 0;
  pass(cmTimeout(20));
  CHECK(client.connection != nullptr);
  CHECK(server.programs.size() == 1);
}

TEST_CASE_FIXTURE(Checked, "dial: an overall limit cuts the attempts short") {
  network.conditions.lostRequestPercent = 100;
  const Program& client = dial({.limit = 200ms});
  pass(200ms);
  REQUIRE(client.dialFailure);
  CHECK(client.dialFailure->cause == Cause::kTimeout);
}

TEST_CASE_FIXTURE(Checked, "accept: a client that never commits is dropped unseen, and makes room") {
  listen({}, 1);
  const RawPeer& idler = dialRaw();
  const Program& client = dial();
  pass(kAcceptTimeout - 1us);
  CHECK(server.programs.empty());
  CHECK(atServer.backlogRefusals > 1);
  CHECK(atServer.backlogRefusals < 100);
  pass(100ms);
  CHECK(idler.closed);
  CHECK(atServer.acceptTimeouts == 1);
  CHECK(client.connection != nullptr);
  CHECK(server.programs.size() == 1);
}

TEST_CASE_FIXTURE(Checked, "accept: a request that is not SDP is rejected") {
  const RawPeer& peer = dialRaw({1, 2064, 0});
  REQUIRE(peer.closed);
  CHECK(peer.closed->cause == Cause::kNoListener);
  CHECK(serverBudget.bytes == 0);
}

// Whether there was an Nth call to fail.
bool survivesFailing(uint64_t call, uint64_t through) {
  const Settings settings{
      .recvWindow = 8192, .rcvbufScale = 4, .maxRecvSize = 4096, .zeroCopyThreshold = 8192, .readSize = 8192};
  Checked scene;
  scene.network.conditions.failFrom = call;
  scene.network.conditions.failThrough = through;
  if (const Failure failure = scene.listen(settings)) return failure.error == EMFILE;
  Program& client = scene.dial({.settings = settings});
  scene.settle();
  if (client.dialFailure) {
    CHECK(client.dialFailure->error > 0);
    CHECK(scene.server.programs.empty());
    return true;
  }
  // Once it is open, no failure may cost a connection anything but speed.
  require(client.connection != nullptr, "a dial is answered");
  Program& server = scene.server.programs[0];
  for (const size_t writeSize : {4000, 20'000}) {
    client.writeSize = server.writeSize = writeSize;
    client.write(60'000);
    server.write(60'000);
    scene.pass(3s);
  }
  CHECK(client.read == 120'000);
  CHECK(server.read == 120'000);
  if (scene.network.totals().failedCalls > 0) return true;
  CHECK(scene.atServer.shrinks > 0);
  CHECK(scene.atServer.zeroCopyBytes > 0);
  return false;
}

TEST_CASE("sweep: the Nth dial, listen, open, allocation or registration fails, for every N") {
  uint64_t call = 1;
  for (; survivesFailing(call, call); call++) CHECK(survivesFailing(call, UINT64_MAX));
  CHECK(call > 50);
}

}  // namespace
}  // namespace sdp::testing
