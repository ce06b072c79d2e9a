// How the two ends of a standby link show each other the secret.
#include "contract/tcp_raw_peer.h"

namespace sdp::contract {
namespace {

// Gives the server's end of the connection, which no fabric has claimed.
raw::Socket connectUnclaimed(Rig& rig, LinkEnd& client) {
  rig.reserveLink(client, rig.tcpServer->address());
  client.link->connect();
  return {rig, rig.tcpServer->accept()};
}

}  // namespace

TCP_CASE("a link's server speaks first, and is up only once it has the whole answer") {
  raw::Client client(rig);
  client.awaitGreeting();
  CHECK(client.greeting == raw::greeting(client.nonce(), client.address(), rig.tcpServer->address()));
  client.writeInPieces(client.answer().substr(0, raw::kProofSize - 1), 1);
  CHECK(client.server.state == LinkState::kConnecting);

  // A frame may share a segment with the answer.
  rig.listen();
  client.write(client.answer().back() + raw::frame(raw::kRequest, 2, "early"));
  rig.takeRequest(rig.server);
  CHECK(client.server.state == LinkState::kUp);
  CHECK(rig.server.request == "early");
}

TCP_CASE("a link's client answers a greeting that comes byte by byte, and can't dial before") {
  LinkEnd client;
  raw::Socket server = connectUnclaimed(rig, client);
  const DialOptions ends{.peer = client.link->peerAddress(), .local = client.link->localAddress()};
  CHECK(rig.dialling->dial(ends, rig.client).failure.cause == Cause::kNoRoute);
  const std::string nonce = pattern(raw::kNonceSize);
  server.writeInPieces(raw::greeting(nonce, ends.local, ends.peer), 1);
  CHECK(server.read(raw::kProofSize) == raw::proof(raw::Prover::kClient, nonce, ends.local, ends.peer));
  CHECK(client.state == LinkState::kUp);
  CHECK(rig.dialling->dial(ends, rig.client).value);
}

TCP_CASE("a server that doesn't show the secret is never sent a byte") {
  LinkEnd client;
  raw::Socket server = connectUnclaimed(rig, client);
  const std::string nonce = pattern(raw::kNonceSize);
  const Address address = rig.tcpServer->address();
  SUBCASE("it has a banner of its own") { server.write("SSH-"); }
  SUBCASE("it closes") { server.shutDown(); }
  SUBCASE("it stops a byte short") {
    std::string greeting = raw::greeting(nonce, client.link->localAddress(), address);
    greeting.pop_back();
    server.write(greeting);
    server.shutDown();
  }
  SUBCASE("it replays the greeting of another connection") {
    server.write(raw::greeting(nonce, rig.clientLink.link->localAddress(), address));
  }
  CHECK(server.readToEnd().empty());
  CHECK(client.state == LinkState::kRefused);
}

TCP_CASE("a server that stays silent is never sent a byte") {
  LinkEnd client;
  raw::Socket server = connectUnclaimed(rig, client);
  rig.until([&] { return client.state == LinkState::kConnecting; });
  client.link.reset();
  CHECK(server.readToEnd().empty());
  CHECK_FALSE(server.wasReset());
}

TCP_CASE("a link to a port where nothing listens is refused") {
  const raw::Client onlyBound(rig);
  LinkEnd client;
  rig.reserveLink(client, onlyBound.address());
  client.link->connect();
  rig.until([&] { return client.isOver(); });
  CHECK(client.state == LinkState::kRefused);
}

TCP_CASE("ends with different secrets refuse each other") {
  LinkEnd client;
  LinkEnd server;
  rig.connectLink(client, server, Secret{});
  CHECK(client.state == LinkState::kRefused);
  CHECK(server.state == LinkState::kRefused);
}

TCP_CASE("a wrong answer is refused, and the frames behind it are not read") {
  rig.listen();
  raw::Client first(rig);
  raw::Client second(rig, first.address());
  first.bringUp();
  const std::string recorded = first.answer();
  first.reset();
  rig.until([&] { return first.server.isOver(); });

  second.awaitGreeting();
  std::string answer = second.answer();
  SUBCASE("replayed from the same address and port") { answer = recorded; }
  SUBCASE("the server's own proof") { answer = second.greeting.substr(raw::kMagic.size() + raw::kNonceSize); }
  SUBCASE("one bit off") { answer.back() ^= 1; }
  second.write(answer + raw::frame(raw::kRequest, 2, "hello"));
  CHECK(second.readToEnd().empty());
  CHECK(second.server.state == LinkState::kRefused);
  CHECK(rig.incoming.requests.empty());
}

}  // namespace sdp::contract
