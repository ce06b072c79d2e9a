#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

TEST_CASE_FIXTURE(Checked, "close: a half close follows the last byte, and may last for ever") {
  auto [client, server] = connect();
  client.write(500'000);
  client.end();
  pass(24h);
  CHECK(server.read == 500'000);
  CHECK(server->peerEnded());
  CHECK_FALSE(client->peerEnded());
  server.write(500'000);
  server.end();
  settle();
  CHECK(client.read == 500'000);
  CHECK((client.closed() && server.closed()));
  CHECK_FALSE((client->failure() || server->failure()));
}

TEST_CASE_FIXTURE(Checked, "close: a simultaneous close is orderly, and frees all but unread bytes") {
  auto [client, server] = connect();
  server.paused = true;
  client.write(100);
  client.end();
  server.end();
  settle();
  CHECK((client.closed() && server.closed()));
  CHECK_FALSE((client->failure() || server->failure()));
  CHECK(network.counts().pairs == 0);
  server.resume();
  CHECK(server.read == 100);
  CHECK(serverBudget.bytes == 0);
}

TEST_CASE_FIXTURE(Checked, "close: what was accepted is sent after the program has let go") {
  auto [client, server] = connect();
  server.paused = true;
  stream(client, 300'000);
  REQUIRE(client.written == 300'000);
  client.close();
  pass(30s);
  server.resume();
  settle();
  CHECK(server.read == 300'000);
  CHECK(server->peerEnded());
}

TEST_CASE_FIXTURE(Checked, "close: these are resets, never orderly ends") {
  auto [client, server] = connect({.recvWindow = 1000, .rcvbufScale = 1, .sendBuffer = 200'000});
  server.paused = client.paused = true;
  SUBCASE("an abort") { client.abort(); }
  SUBCASE("a close with bytes unread") {
    stream(server, 1);
    client.close();
  }
  SUBCASE("a close in mid-write") {
    stream(client, 8 << 20);
    client.close();
  }
  SUBCASE("a close whose peer never reads") {
    stream(client, 150'000);
    REQUIRE(client->info().unsentBytes > 0);
    client.close();
    pass(2min);
  }
  SUBCASE("a death") { clientFabric->die(Death::kDisconnected); }
  SUBCASE("a death with bytes unsent") {
    client.write(100'000);
    clientFabric->die(Death::kDisconnected);
  }
  server.resume();
  settle();
  CHECK(server.closed());
  CHECK(server->readError() == ECONNRESET);
}

TEST_CASE_FIXTURE(Checked, "close: a death after a half close is an orderly end, and one write succeeds") {
  auto [client, server] = connect();
  client.write(100);
  client.end();
  settle();
  clientFabric->die(Death::kDisconnected);
  settle();
  CHECK(server.read == 100);
  CHECK(server->peerEnded());
  CHECK(server->writeError() == 0);
  server.write(1);
  CHECK(server->writeError() == EPIPE);
}

TEST_CASE_FIXTURE(Checked, "close: bytes that were only waiting for credit count as unread, as on TCP") {
  auto [client, server] = connect();
  client.write(48'000);
  turnClient();
  turnServer();
  REQUIRE((server->unread() == 0 && server.read < 48'000));
  server.close();
  settle();
  CHECK(client->readError() == ECONNRESET);
}

TEST_CASE_FIXTURE(Checked, "close: bytes that were written after it, or that cross a half close, do not") {
  auto [client, server] = connect();
  SUBCASE("after a close") {
    server.close();
    client.write(48'000);
  }
  SUBCASE("across a half close") {
    client.write(48'000);
    turnClient();
    server.end();
  }
  settle();
  CHECK(client->peerEnded());
}

TEST_CASE_FIXTURE(Checked, "close: AbortConn is a reset") {
  RawPeer& peer = dialRaw();
  const Program& program = commit(peer);
  peer.send(Mid::kAbortConn);
  settle();
  CHECK(program->readError() == ECONNRESET);
}

TEST_CASE_FIXTURE(Checked, "close: keep-alive finds a host that has vanished") {
  auto [client, server] = connect();
  clientFabric->die(Death::kVanished);
  pass(1h);
  CHECK_FALSE(server.closed());
  server->setKeepAlive(10s);
  pass(10s);
  CHECK(server->readError() == ETIMEDOUT);
}

TEST_CASE_FIXTURE(Checked, "a peer that breaks the protocol gets EPROTO, on that connection alone") {
  auto [client, bystander] = connect();
  RawPeer& peer = dialRaw();
  Program& program = commit(peer);
  const auto sendAltered = [&](auto alter) {
    Header header = peer.header(Mid::kData);
    alter(header);
    peer.send(peer.encode(header));
  };
  SUBCASE("fewer than 16 bytes") { peer.send(pattern(0, 15)); }
  SUBCASE("a wrong length") {
    sendAltered([](Header& h) { h.length++; });
  }
  SUBCASE("a gap") {
    sendAltered([](Header& h) { h.mseq++; });
  }
  SUBCASE("a repeat") {
    sendAltered([](Header& h) { h.mseq--; });
  }
  SUBCASE("an ack of what was never sent") {
    sendAltered([](Header& h) { h.mseqAck++; });
  }
  SUBCASE("an unknown type") {
    sendAltered([](Header& h) { h.mid = Mid{0xfd}; });
  }
  SUBCASE("a Hello") { peer.send(Mid::kHello); }
  SUBCASE("a control message with payload") { peer.send(Mid::kDisConn, {}, 1); }
  SUBCASE("a short ChRcvBuf") {
    Header header = peer.header(Mid::kChRcvBuf);
    header.length = kHeaderSize;
    peer.send(Bytes(peer.encode(header)).first(kHeaderSize));
  }
  SUBCASE("a second ChRcvBuf") {
    for (int i = 0; i < 2; i++) peer.send(Mid::kChRcvBuf, {32768});
  }
  SUBCASE("an ack that nothing asked for") { peer.send(Mid::kChRcvBufAck, {32768}); }
  SUBCASE("a second DisConn") {
    for (int i = 0; i < 2; i++) peer.send(Mid::kDisConn);
  }
  SUBCASE("payload after DisConn") {
    peer.send(Mid::kDisConn);
    peer.sendData(1);
  }
  SUBCASE("a SrcAvail with no payload") { peer.send(Mid::kSrcAvail, {100}); }
  SUBCASE("a SrcAvail shorter than its payload") { peer.send(Mid::kSrcAvail, {1}, 2); }
  SUBCASE("payload during a SrcAvail") {
    peer.send(Mid::kSrcAvail, {100}, 1);
    peer.sendData(1);
  }
  SUBCASE("DisConn during a SrcAvail") {
    peer.send(Mid::kSrcAvail, {100}, 1);
    peer.send(Mid::kDisConn);
  }
  SUBCASE("payload on the credits kept for control") {
    program.paused = true;
    for (int i = 0; i < 100; i++, settle()) peer.sendData(2048);
    CHECK(program->unread() <= Settings{}.recvWindow + kIdleBytes);
  }
  stream(client, 100'000);
  CHECK(program->readError() == EPROTO);
  CHECK(peer.closed);
  CHECK(atServer.protocolErrors == 1);
  CHECK(bystander.read == 100'000);
}

}  // namespace
}  // namespace sdp::testing
