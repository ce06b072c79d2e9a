// Credits, slow start, shrinking and the budget.
#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

TEST_CASE_FIXTURE(Checked, "credits: both ends write a hundred windows at once, and then fall silent") {
  uint8_t features = kAllFeatures;
  SUBCASE("with all features") {}
  SUBCASE("by the kernels' rules") { features = 0; }
  auto [client, server] = connect({.features = features});
  client.write(100 << 16);
  stream(server, 100 << 16);
  CHECK(client.read == 100 << 16);
  CHECK(server.read == 100 << 16);
  pass(5s);
  const uint64_t sends = network.totals().sends;
  pass(1h);
  CHECK(network.totals().sends == sends);
}

TEST_CASE_FIXTURE(Checked, "credits: two stalled readers stop their writers, trade nothing, and resume") {
  uint8_t features = kAllFeatures;
  SUBCASE("with all features") {}
  SUBCASE("by the kernels' rules") { features = 0; }
  auto [client, server] = connect({.sendBuffer = 32 << 10, .features = features});
  client.paused = server.paused = true;
  client.write(8 << 20);
  stream(server, 8 << 20);
  pass(5s);
  const uint64_t sends = network.totals().sends;
  pass(1h);
  CHECK(network.totals().sends == sends);
  CHECK(client.written < 5 << 20);
  CHECK(serverBudget.bytes < 5 << 20);
  client.resume();
  server.resume();
  settle();
  CHECK(client.read == 8 << 20);
  CHECK(server.read == 8 << 20);
}

TEST_CASE_FIXTURE(Checked, "credits: one-byte messages to a stalled reader pin no buffers") {
  auto [client, server] = connect();
  server.paused = true;
  for (int i = 0; i < 2000; i++) stream(client, 1);
  CHECK(server->unread() == 2000);
  CHECK(serverBudget.bytes <= kIdleBytes + 4096);
}

TEST_CASE_FIXTURE(Checked, "credits: updates are under 1 in 8 messages of a grown bulk stream") {
  auto [client, server] = connect();
  stream(client, 2 << 20);
  const Counters before = atServer;
  stream(client, 32 << 20);
  CHECK(8 * (atServer.sent.creditUpdates - before.sent.creditUpdates) <
        atServer.received[Mid::kData] - before.received[Mid::kData]);
}

TEST_CASE_FIXTURE(Checked, "credits: a peer with no feature bits gets the kernels' rules") {
  RawPeer& peer = dialRaw({8, 2064, 0});
  REQUIRE(server.programs.size() == 1);  // with no first message
  Program& program = server.programs[0];
  peer.keepPosted = 0;
  stream(program, 1 << 20);
  CHECK(peer.count(Mid::kData) == 8 - 2);

  program.paused = true;
  peer.keepPosted = 8;
  for (int i = 0; i < 100 && peer.credits() >= 3; i++, settle()) peer.sendData(2048);
  CHECK(program->info().recvCredits == 2);
  CHECK_FALSE(program.closed());
}

TEST_CASE_FIXTURE(Checked, "slow start: a connection begins small, and stays so unless starved") {
  auto [client, server] = connect();
  for (int i = 0; i < 100; i++) stream(client, 2048);
  CHECK(atClient.sent[Mid::kChRcvBuf] == 0);
  CHECK(server->info().recvCredits == 7);
  CHECK(serverBudget.bytes == kIdleBytes);
  CHECK(kIdleBytes <= 16 << 10);
}

TEST_CASE_FIXTURE(Checked, "slow start: a starved sender grows the buffers and the window") {
  auto [client, server] = connect();
  bool acked = false;
  size_t largestBeforeAck = 0;
  network.tap = [&](const QueuePair&, Bytes message) {
    acked = acked || decodeHeader(message).mid == Mid::kChRcvBufAck;
    if (!acked) largestBeforeAck = std::max(largestBeforeAck, message.size());
  };
  stream(client, 4 << 20);
  network.tap = {};
  CHECK(largestBeforeAck == 2064);
  CHECK(client->info().sendSize == 64 << 10);
  CHECK(server->info().recvWindow == 64 * (64 << 10));
  CHECK(serverBudget.largeSockets == 1);
  CHECK(clientBudget.largeSockets == 0);
  CHECK(serverBudget.bytes == serverFabric->bufferBytes() + kIdleBytes);  // and the way back
  CHECK(serverBudget.bytes == server->info().bufferBytes);
}

TEST_CASE_FIXTURE(Checked, "slow start: the ack waits until no small buffer is posted") {
  RawPeer& peer = dialRaw();
  commit(peer);
  peer.send(Mid::kChRcvBuf, {UINT32_MAX});
  for (uint32_t small = kSmallBufferCount - 1; small > 0; small--) {
    settle();
    CHECK(peer.count(Mid::kChRcvBufAck) == 0);
    peer.sendData(0);
  }
  settle();
  CHECK(peer.last(Mid::kChRcvBufAck).extension.size == Settings{}.maxRecvSize);
}

TEST_CASE_FIXTURE(Checked, "slow start: maxLargeSockets refuses, and the sender asks again, but seldom") {
  serverBudget.maxLargeSockets = 1;
  auto [first, firstServer] = connect();
  auto [second, secondServer] = connect();
  stream(first, 1 << 20);
  const Counters before = atClient;
  stream(second, 1 << 20);
  const uint64_t requests = atClient.sent[Mid::kChRcvBuf] - before.sent[Mid::kChRcvBuf];
  CHECK(requests > 1);
  CHECK(16 * requests <= atClient.sent[Mid::kData] - before.sent[Mid::kData]);
  CHECK(second->info().sendSize == kSmallPayload);

  firstServer.abort();
  stream(second, 1 << 20);
  CHECK(second->info().sendSize == 64 << 10);
  CHECK(serverBudget.largeSockets == 1);
}

TEST_CASE_FIXTURE(Checked, "memoryLimit: growth is refused first, and new connections last") {
  serverBudget.memoryLimit = 2 * kIdleBytes;
  auto [client, server] = connect();
  stream(client, 1 << 20);
  CHECK(server.read == 1 << 20);
  CHECK(server->info().recvSize == kSmallPayload);
  connect();
  const Program& refused = dial();
  settle();
  REQUIRE(refused.dialFailure);
  CHECK(refused.dialFailure->cause == Cause::kMemoryLimit);
}

TEST_CASE_FIXTURE(Checked, "memoryLimit: near it, a grown window falls back to its smallest") {
  auto [client, server] = connect();
  stream(client, 4 << 20);
  const uint64_t grown = serverBudget.bytes;
  serverBudget.memoryLimit = 400 << 10;
  stream(client, 4 << 20);
  CHECK(server.read == 8 << 20);
  CHECK(server->info().recvWindow == 64 << 10);
  CHECK(serverBudget.bytes < grown / 3);
}

TEST_CASE_FIXTURE(Checked,
                  "shrinking: idleness gives back the memory and the slot, and load takes them again") {
  auto [client, server] = connect();
  for (int round = 1; round <= 2; round++) {
    stream(client, 4 << 20);
    pass(999ms);
    CHECK(serverBudget.largeSockets == 1);
    pass(401ms);
    CHECK(serverBudget.largeSockets == 0);
    CHECK(serverBudget.bytes == kIdleBytes);
    CHECK(clientBudget.bytes == kIdleBytes);
  }
  CHECK(server.read == 8 << 20);
}

TEST_CASE_FIXTURE(Checked, "shrinking: never without its feature bit") {
  auto [client, server] = connect({.features = kSafeCredits});
  stream(client, 4 << 20);
  pass(1h);
  CHECK(atClient.sent[Mid::kChRcvBuf] == 1);
  CHECK(server->info().recvSize == 64 << 10);
}

}  // namespace
}  // namespace sdp::testing
