#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

constexpr Settings kZeroCopying{.rcvbufScale = 1, .zeroCopyThreshold = 16 << 10, .readSize = 16 << 10};

TEST_CASE_FIXTURE(Checked, "zero copy: large writes are pulled both ways at once, in order with small ones") {
  auto [client, server] = connect(kZeroCopying);
  for (int round = 0; round < 3; round++) {
    for (const size_t size : {size_t{100}, size_t{200'000}}) {
      client.writeSize = server.writeSize = size;
      client.write(size);
      stream(server, size);
    }
  }
  CHECK(client.read == 600'300);
  CHECK(server.read == 600'300);
  CHECK(client->info().zeroCopyBytes == 2 * 3 * 199'999);
  CHECK(network.counts().keys == 0);
}

TEST_CASE_FIXTURE(Checked, "zero copy: a write is copied where it can't be pulled") {
  Settings settings = kZeroCopying;
  SUBCASE("no feature bit") { settings.features = kSafeCredits | kShrink; }
  SUBCASE("no Read depth") { network.conditions.readDepth = 0; }
  SUBCASE("no memory at the sink") { serverBudget.memoryLimit = kIdleBytes; }
  auto [client, server] = connect(settings);
  SUBCASE("no registration") { network.conditions.failPercent = 100; }
  stream(client, 500'000);
  CHECK(server.read == 500'000);
  CHECK(network.totals().reads == 0);
}

TEST_CASE_FIXTURE(Checked, "zero copy: a stalled sink holds little, and the source cancels") {
  auto [client, server] = connect(kZeroCopying);
  server.paused = true;
  client.writeSize = 1 << 20;
  stream(client, 1 << 20);
  CHECK(network.counts().keys == 1);
  CHECK(server->unread() <= kZeroCopying.recvWindow + 4 * kZeroCopying.readSize);
  pass(1s);
  CHECK(atServer.sent[Mid::kSendSm] == 1);
  CHECK(network.counts().keys == 0);
  server.resume();
  settle();
  CHECK(server.read == 1 << 20);
}

TEST_CASE_FIXTURE(Checked, "zero copy: a stalled sink has as much room as one that is sent Data") {
  auto [client, server] = connect({.zeroCopyThreshold = 16 << 10});
  server.paused = true;
  client.writeSize = 1 << 20;
  stream(client, 4 << 20);
  CHECK((client.written == 4 << 20 && atClient.sent[Mid::kSrcAvailCancel] == 0));
}

TEST_CASE_FIXTURE(Checked, "zero copy: letting go revokes the memory at once") {
  auto [client, server] = connect(kZeroCopying);
  client.write(64 << 10);
  REQUIRE(network.counts().keys == 1);
  SUBCASE("close") { client.close(); }
  SUBCASE("abort") { client.abort(); }
  CHECK(network.counts().keys == 0);
  settle();
  CHECK(server->readError() == ECONNRESET);
}

TEST_CASE_FIXTURE(Checked, "zero copy: the source's view of a sink's answers") {
  listen(kZeroCopying);
  RawPeer& peer = dialRaw({4, 2064, kAllFeatures});
  Program& program = commit(peer);
  const Header beforeAdvert = peer.header(Mid::kSendSm);
  stream(program, 50'000);
  REQUIRE(peer.last(Mid::kSrcAvail).extension.size == 50'000);

  SUBCASE("one that is stale is ignored") {
    peer.send(peer.encode(beforeAdvert));
    settle();
    CHECK(program->sendHalf().advertising());
  }
  SUBCASE("reports may come in pieces") {
    for (const uint32_t size : {40'000, 9'999}) peer.send(Mid::kRdmaRdCompl, {size});
    settle();
    CHECK(program.written == 50'000);
  }
  SUBCASE("a report of too much is EPROTO") {
    peer.send(Mid::kRdmaRdCompl, {50'000});
    settle();
    CHECK(program->readError() == EPROTO);
    CHECK(network.counts().keys == 0);
  }
  SUBCASE("a cancel that has no credit waits without a timer") {
    Header header = peer.header(Mid::kData);
    header.bufs = 0;
    peer.send(peer.encode(header));
    pass(2s);
    CHECK(serverStack.deadline() == kNever);
    peer.sendData(0);
    settle();
    CHECK(peer.count(Mid::kSrcAvailCancel) == 1);
  }
}

}  // namespace
}  // namespace sdp::testing
