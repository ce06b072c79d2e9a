// When a stream moves, where to, and when it gives up. The simulator covers what happens to its bytes.
#include <set>

#include "sdp/resume/registry.h"
#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

Address hostAt(uint8_t network, uint8_t host) {
  Address address{.port = 7};
  address.ip[12] = 10;
  address.ip[13] = network;
  address.ip[15] = host;
  return address;
}

struct TwoHosts {
  const Address clientHost = hostAt(0, 1);
  const Address serverHost = hostAt(0, 2);
  MemoryNetwork rdma;
  std::unique_ptr<MemoryFabric> clientRdma = rdma.openFabric(clientHost);
  std::unique_ptr<MemoryFabric> serverRdma = rdma.openFabric(serverHost);
};

struct Resuming : TwoHosts, Loops {
  Resuming() : Loops(*clientRdma, *serverRdma, serverHost) {
    clientStack.setRegistry(clientRegistry);
    serverStack.setRegistry(serverRegistry);
  }

  ~Resuming() {
    finish();
    CHECK(holdsNothing());
    CHECK(rdma.counts() == Counts{});
    CHECK(rdma.violations().empty());
    for (const Program& program : clients) CHECK_FALSE(program.corrupt);
    for (const Program& program : server.programs) CHECK_FALSE(program.corrupt);
  }

  Checked::Ends connect(const Settings& ofClient, const Settings& ofServer) {
    if (!acceptor) listen(ofServer);
    Program& client = dial({.settings = ofClient});
    settle();
    require(client.connection != nullptr && !server.programs.empty(), "the two ends connect");
    return {client, server.programs.back()};
  }
  Checked::Ends connect(const Settings& settings = {}) { return connect(settings, settings); }

  void addSecondAdapters() {
    clientRdma->addAddress(hostAt(1, 1));
    serverRdma->addAddress(hostAt(1, 2));
  }

  // A queue pair learns of that only by sending.
  void blockRdma(Program& sender) {
    rdma.cut(serverHost);
    sender.write(10'000);
    settle();
  }

  // How long it takes for `condition` to hold, to the millisecond, or `limit`.
  Time until(const auto& condition, Time limit = 10min) {
    const Time start = now;
    for (settle(); !condition() && now - start < limit;) pass(now - start < 5s ? 1ms : 100ms);
    return now - start;
  }

  resume::Registry clientRegistry{clientStack, *clientRdma, Secret{std::byte{1}}};
  resume::Registry serverRegistry{serverStack, *serverRdma, Secret{std::byte{2}}};
  const Counters& atClient = clientStack.counters();
  const Counters& atServer = serverStack.counters();
};

TEST_CASE_FIXTURE(Resuming, "resume: a healthy stream only exchanges contacts, and then stays silent") {
  auto [client, accepted] = connect();
  connect();
  const uint64_t sends = rdma.totals().sends;
  pass(1h);
  CHECK(rdma.totals().sends == sends);
  CHECK((clientStack.deadline() == kNever && serverStack.deadline() == kNever));
  CHECK((client->info().moves == 0 && accepted->info().moves == 0));
}

TEST_CASE_FIXTURE(Resuming, "resume: either end's failure moves the stream to a second adapter in a second") {
  addSecondAdapters();
  auto [client, accepted] = connect();
  const Address local = client->localAddress();
  Program* sender = &client;
  Program* receiver = &accepted;
  SUBCASE("the client's") {}
  SUBCASE("the server's") { std::swap(sender, receiver); }
  blockRdma(*sender);
  CHECK(until([&] { return receiver->read == 10'000; }) < 1s);
  pass(1min);
  CHECK((atClient.movesToRdma == 1 && atServer.movesToRdma == 1));
  CHECK((client->localAddress() == local && server.programs.size() == 1));
}

TEST_CASE_FIXTURE(Resuming, "resume: with one adapter, a stream waits for it to come back") {
  auto [client, accepted] = connect();
  blockRdma(client);
  pass(30s);
  CHECK(client->info().paused);
  rdma.mend(serverHost);
  CHECK(until([&read = accepted.read] { return read == 10'000; }) < 1s);
  CHECK(atClient.movesToRdma == 1);
}

// Version 0.2.0 offers a link over TCP by a port number, in bytes 10 and 11 of a contact.
TEST_CASE_FIXTURE(Resuming, "resume: a released peer's offer of a standby link is ignored") {
  addSecondAdapters();
  int offers = 0;
  rdma.tap = [&](const QueuePair&, Bytes message) {
    if (decodeHeader(message).mid != Mid::kContact) return;
    constexpr size_t kLinkPort = kHeaderSize + sizeof(Secret) + 10;
    CHECK(load<uint16_t>(message, kLinkPort) == 0);
    store<uint16_t>({const_cast<std::byte*>(message.data()), message.size()}, kLinkPort, 40'000);
    offers++;
  };
  auto [client, accepted] = connect();
  rdma.tap = nullptr;
  REQUIRE(offers == 1);
  blockRdma(accepted);
  CHECK(until([&read = client.read] { return read == 10'000; }) < 1s);
  CHECK(atServer.protocolErrors == 0);
}

TEST_CASE_FIXTURE(Resuming, "resume: a path that connects, but drops large packets, is not tried for ever") {
  auto [client, accepted] = connect({.resumeTimeout = 7s});
  rdma.tap = [&](const QueuePair&, Bytes message) { message.size() > 1500 ? rdma.cut(serverHost) : void(); };
  rdma.requestTap = [&](const QueuePair&, Bytes) { rdma.mend(serverHost); };
  client.write(10'000);
  CHECK(until([&writer = client, &read = accepted.read] { return read == 10'000 || writer.closed(); }) < 8s);
  CHECK(client->readError() == ETIMEDOUT);
  rdma.tap = rdma.requestTap = nullptr;
}

TEST_CASE_FIXTURE(Resuming, "resume: resumeTimeout ends a pause with the path's own error") {
  auto [client, accepted] = connect({.resumeTimeout = 7s});
  blockRdma(client);
  pass(6999ms);
  CHECK(client->info().paused);
  pass(1ms);
  CHECK((client->readError() == ETIMEDOUT && atClient.resumeTimeouts == 1));
}

TEST_CASE_FIXTURE(Resuming, "resume: with resumeTimeout 0 at either end, a failure is final at once") {
  Settings ofClient;
  Settings ofServer;
  SUBCASE("the client") { ofClient.resumeTimeout = {}; }
  SUBCASE("the server") { ofServer.resumeTimeout = {}; }
  auto [client, accepted] = connect(ofClient, ofServer);
  blockRdma(client);
  CHECK((client->readError() == ETIMEDOUT && atClient.sent[Mid::kContact] == 0));
}

TEST_CASE_FIXTURE(Resuming, "resume: keep-alive ends an idle pause as it would on TCP") {
  auto [client, accepted] = connect();
  client->setKeepAlive(5s);
  rdma.cut(serverHost);
  const Time wait = until([&program = client] { return program.closed(); });
  CHECK((wait >= 15s && wait < 16s && client->readError() == ETIMEDOUT));
}

TEST_CASE_FIXTURE(Resuming, "resume: a keep-alive that was answered ends no later pause") {
  auto [client, accepted] = connect();
  accepted->setKeepAlive(50s);
  pass(52s);
  rdma.cut(serverHost);
  accepted->end();
  pass(20s);
  CHECK(accepted->info().paused);
  rdma.mend(serverHost);
}

TEST_CASE_FIXTURE(Resuming,
                  "resume: a keep-alive that was answered does not end a stream that the peer moves") {
  addSecondAdapters();
  auto [client, accepted] = connect();
  client->setKeepAlive(50s);
  pass(90s);
  blockRdma(accepted);
  pass(1s);
  CHECK((client.read == 10'000 && atClient.movesToRdma == 1));
}

TEST_CASE_FIXTURE(Resuming, "resume: a paused writer is held to its send buffer") {
  auto [client, accepted] = connect({.sendBuffer = 64 << 10});
  blockRdma(client);
  client.write(10 << 20);
  pass(10s);
  CHECK(client.written <= 10'000 + (64 << 10));
  rdma.mend(serverHost);
  pass(1s);
  CHECK(accepted.read == client.wanted);
}

TEST_CASE_FIXTURE(Resuming, "resume: a close during a pause still delivers, and an abort resets") {
  auto [closer, ofCloser] = connect();
  auto [aborter, ofAborter] = connect();
  blockRdma(closer);
  blockRdma(aborter);
  closer.close();
  aborter.abort();
  pass(10s);
  CHECK(atClient.connections == 1);
  rdma.mend(serverHost);
  ofAborter.write(1);
  pass(3s);
  CHECK((ofCloser.read == 10'000 && ofCloser->peerEnded()));
  CHECK((ofAborter.read == 0 && ofAborter->readError() == ECONNRESET));
}

TEST_CASE_FIXTURE(Resuming, "resume: a dead peer is no reason to wait") {
  auto [client, accepted] = connect();
  serverRdma->die(Death::kDisconnected);
  CHECK(until([&program = client] { return program.closed(); }) <= 150ms);
  CHECK((client->readError() == ECONNRESET && atClient.resumeTimeouts == 0));
}

TEST_CASE("resume: a signature holds for one secret, purpose, number and pair of addresses") {
  using namespace resume;
  const Secret secret{std::byte{1}};
  const Address from = hostAt(0, 1);
  const Address to = hostAt(0, 2);
  const Request request{Request::Kind::kResume, 3};
  Address otherPort = from;
  otherPort.port++;
  const std::set<uint64_t> signatures{request.sign(secret, from, to),
                                      request.sign({}, from, to),
                                      request.sign(secret, to, from),
                                      request.sign(secret, otherPort, to),
                                      request.signAcceptance(secret, from, to),
                                      Request{Request::Kind::kResume, 4}.sign(secret, from, to),
                                      Request{Request::Kind::kPathLost, 3}.sign(secret, from, to)};
  CHECK(signatures.size() == 7);

  std::array<std::byte, Position::kMessageSize> message{static_cast<std::byte>(Mid::kResume)};
  encodePosition({12345, true}, secret, Role::kClient, 3, message);
  CHECK(decodePosition(message, secret, Role::kClient, 3).value_or(Position{}).received == 12345);
  CHECK_FALSE(decodePosition(message, secret, Role::kServer, 3));
  CHECK_FALSE(decodePosition(message, secret, Role::kClient, 4));
  for (size_t i = kHeaderSize; i < message.size(); i++) {
    auto altered = message;
    altered[i] ^= std::byte{1};
    CHECK_FALSE(decodePosition(altered, secret, Role::kClient, 3));
  }
}

// Dials the server's listener for resuming, as someone who has listened in.
struct Eavesdropper final : QueuePairEvents {
  void onRouted() override { pair->connect(request); }
  void onEstablished(Bytes) override { accepted = true; }
  void onReceive(Buffer buffer, uint32_t) override { pair->release(buffer); }
  void onRead(Buffer) override {}
  void onSendProgress() override {}
  void onClosed(const Failure& failure) override { refusal = failure.cause; }

  std::vector<std::byte> request;
  std::unique_ptr<QueuePair> pair;
  std::optional<Cause> refusal;
  bool accepted = false;
};

TEST_CASE_FIXTURE(Resuming, "resume: a replayed request is refused, even from the same address and port") {
  auto [client, accepted] = connect();
  Eavesdropper spy;
  DialOptions route;
  rdma.requestTap = [&](const QueuePair& sender, Bytes request) {
    spy.request.assign(request.begin(), request.end());
    route = {.peer = sender.peerAddress(), .local = sender.localAddress()};
  };
  rdma.breakPairs([](const Address&, const Address&) { return true; }, ETIMEDOUT);
  pass(1s);
  rdma.requestTap = [](const QueuePair&, Bytes) {};
  REQUIRE(resume::decodeRequest(spy.request).has_value());
  REQUIRE(atServer.movesToRdma == 1);

  spy.pair = clientRdma->dial(route, spy).value;
  pass(10s);
  CHECK((!spy.accepted && spy.refusal == Cause::kBusy));
  spy.pair.reset();
  client.write(10'000);
  settle();
  CHECK((accepted.read == 10'000 && atServer.movesToRdma == 1 && server.programs.size() == 1));
}

}  // namespace
}  // namespace sdp::testing
