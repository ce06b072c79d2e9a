// When a stream moves, where to, and when it gives up. The simulator covers what happens to its bytes.
#include <set>

#include "sdp/resume/registry.h"
#include "support/memory_standby.h"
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

constexpr Settings kWithTcp{.resumeOverTcp = true};
constexpr Settings kWithoutTcp{.resumeOverTcp = false};

struct TwoHosts {
  const Address clientHost = hostAt(0, 1);
  const Address serverHost = hostAt(0, 2);
  MemoryNetwork rdma;
  StandbyNetwork tcp;
  std::unique_ptr<MemoryFabric> clientRdma = rdma.openFabric(clientHost);
  std::unique_ptr<MemoryFabric> serverRdma = rdma.openFabric(serverHost);
  std::unique_ptr<MemoryStandby> clientTcp = tcp.openFabric(clientHost);
  std::unique_ptr<MemoryStandby> serverTcp = tcp.openFabric(serverHost);
};

struct Resuming : TwoHosts, Loops {
  Resuming() : Loops(*clientRdma, *serverRdma, serverHost) {
    clientStack.setRegistry(clientRegistry);
    serverStack.setRegistry(serverRegistry);
  }

  ~Resuming() {
    finish();
    CHECK(holdsNothing());
    CHECK((rdma.counts() == Counts{} && tcp.pairs.counts() == Counts{} && tcp.links() == 0));
    CHECK((rdma.violations().empty() && tcp.pairs.violations().empty()));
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
  Checked::Ends connect(const Settings& settings) { return connect(settings, settings); }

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

  resume::Registry clientRegistry{clientStack, *clientRdma, clientTcp.get(), Secret{std::byte{1}}};
  resume::Registry serverRegistry{serverStack, *serverRdma, serverTcp.get(), Secret{std::byte{2}}};
  const Counters& atClient = clientStack.counters();
  const Counters& atServer = serverStack.counters();
};

TEST_CASE_FIXTURE(Resuming, "resume: a healthy stream only exchanges contacts, and then stays silent") {
  auto [client, accepted] = connect(kWithTcp);
  connect(kWithTcp);
  CHECK(tcp.linksUp() == 1);
  const uint64_t sends = rdma.totals().sends;
  pass(1h);
  CHECK((rdma.totals().sends == sends && tcp.pairs.totals().requests == 0));
  CHECK((clientStack.deadline() == kNever && serverStack.deadline() == kNever));
  CHECK((client->info().moves == 0 && accepted->info().moves == 0));
}

TEST_CASE_FIXTURE(Resuming, "resume: either end's failure moves the stream to TCP within a second") {
  auto [client, accepted] = connect(kWithTcp);
  const Address local = client->localAddress();
  Program* sender = &client;
  Program* receiver = &accepted;
  SUBCASE("the client's") {}
  SUBCASE("the server's") { std::swap(sender, receiver); }
  blockRdma(*sender);
  CHECK(until([&] { return receiver->read == 10'000; }) < 1s);
  CHECK((atClient.movesToTcp == 1 && atServer.movesToTcp == 1));
  CHECK((client->localAddress() == local && server.programs.size() == 1));
}

TEST_CASE_FIXTURE(Resuming, "resume: a second adapter comes before TCP") {
  clientRdma->addAddress(hostAt(1, 1));
  serverRdma->addAddress(hostAt(1, 2));
  auto [client, accepted] = connect(kWithTcp);
  blockRdma(client);
  CHECK(until([&read = accepted.read] { return read == 10'000; }) < 1s);
  pass(1min);
  CHECK((atClient.movesToRdma == 1 && atClient.movesToTcp == 0));
}

TEST_CASE_FIXTURE(Resuming, "resume: a server with no locked memory for a new path is met over TCP") {
  auto [client, accepted] = connect(kWithTcp);
  // Enough for the client's buffers and the server's first, but not for its others.
  rdma.requestTap = [&](const QueuePair&, Bytes) {
    rdma.conditions.failFrom = rdma.totals().fallibleCalls + 3 + kSmallBufferCount;
    rdma.conditions.failThrough = UINT64_MAX;
  };
  rdma.breakPairs([](const Address&, const Address&) { return true; }, ETIMEDOUT);
  client.write(10'000);
  CHECK(until([&read = accepted.read] { return read == 10'000; }) < 1s);
  CHECK((atClient.movesToTcp == 1 && atClient.sent[Mid::kResume] == 2));
}

TEST_CASE_FIXTURE(Resuming, "resume: a path that connects, but drops large packets, is not tried for ever") {
  bool hasTcp = false;
  SUBCASE("with TCP") { hasTcp = true; }
  SUBCASE("without") {}
  auto [client, accepted] = connect({.resumeTimeout = 7s, .resumeOverTcp = hasTcp});
  rdma.tap = [&](const QueuePair&, Bytes message) { message.size() > 1500 ? rdma.cut(serverHost) : void(); };
  rdma.requestTap = [&](const QueuePair&, Bytes) { rdma.mend(serverHost); };
  client.write(10'000);
  CHECK(until([&writer = client, &read = accepted.read] { return read == 10'000 || writer.closed(); }) < 8s);
  CHECK(client->readError() == (hasTcp ? 0 : ETIMEDOUT));
  rdma.tap = rdma.requestTap = nullptr;
}

TEST_CASE_FIXTURE(Resuming, "resume: TCP needs the leave of both ends") {
  const bool clientAllows = [] {
    SUBCASE("the client's alone") { return true; }
    SUBCASE("the server's alone") { return false; }
    return false;
  }();
  auto [client, accepted] = connect({.resumeOverTcp = clientAllows}, {.resumeOverTcp = !clientAllows});
  blockRdma(client);
  pass(30s);
  CHECK((client->info().paused && tcp.links() == 0));
  rdma.mend(serverHost);
  CHECK(until([&read = accepted.read] { return read == 10'000; }) < 1s);
  CHECK(atClient.movesToRdma == 1);
}

TEST_CASE_FIXTURE(Resuming, "resume: a stream returns to RDMA, later after each relapse") {
  auto [client, accepted] = connect(kWithTcp);
  for (const Time holdDown : {5s, 10s, 20s}) {
    blockRdma(client);
    pass(10s);
    const uint64_t before = atClient.movesToRdma;
    CHECK(atClient.movesToTcp == before + 1);
    rdma.mend(serverHost);
    const Time wait = until([&] { return atClient.movesToRdma > before; });
    CHECK((wait >= holdDown && wait < holdDown + 3s));
  }
  CHECK(accepted.read == 30'000);
}

TEST_CASE_FIXTURE(Resuming, "resume: a link that flaps leaves the stream on TCP") {
  auto [client, accepted] = connect(kWithTcp);
  blockRdma(client);
  for (int flaps = 0; flaps < 20; flaps++) {
    pass(4s);
    rdma.mend(serverHost);
    pass(3s);
    rdma.cut(serverHost);
  }
  CHECK((atClient.movesToTcp == 1 && atClient.movesToRdma == 0 && accepted.read == 10'000));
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
  Settings ofClient = kWithTcp;
  Settings ofServer = kWithTcp;
  SUBCASE("the client") { ofClient.resumeTimeout = {}; }
  SUBCASE("the server") { ofServer.resumeTimeout = {}; }
  auto [client, accepted] = connect(ofClient, ofServer);
  blockRdma(client);
  CHECK((client->readError() == ETIMEDOUT && atClient.sent[Mid::kContact] == 0 && tcp.links() == 0));
}

TEST_CASE_FIXTURE(Resuming, "resume: keep-alive ends an idle pause as it would on TCP") {
  auto [client, accepted] = connect(kWithoutTcp);
  client->setKeepAlive(5s);
  rdma.cut(serverHost);
  const Time wait = until([&program = client] { return program.closed(); });
  CHECK((wait >= 15s && wait < 16s && client->readError() == ETIMEDOUT));
}

TEST_CASE_FIXTURE(Resuming, "resume: a keep-alive that was answered ends no later pause") {
  auto [client, accepted] = connect(kWithoutTcp);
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
  auto [client, accepted] = connect(kWithTcp);
  client->setKeepAlive(50s);
  pass(90s);
  blockRdma(accepted);
  pass(1s);
  CHECK((client.read == 10'000 && atClient.movesToTcp == 1));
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
  auto [closer, ofCloser] = connect(kWithoutTcp);
  auto [aborter, ofAborter] = connect(kWithoutTcp);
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
  Settings settings = kWithTcp;
  Time limit{};
  SUBCASE("with a standby link") {}
  SUBCASE("without one") {
    settings = kWithoutTcp;
    limit = 150ms;
  }
  auto [client, accepted] = connect(settings);
  serverRdma->die(Death::kDisconnected);
  serverTcp->die(Death::kDisconnected);
  CHECK(until([&program = client] { return program.closed(); }) <= limit);
  CHECK((client->readError() == ECONNRESET && atClient.resumeTimeouts == 0));
}

TEST_CASE_FIXTURE(Resuming, "resume: a firewall that resets the standby link harms no stream") {
  auto [client, accepted] = connect(kWithTcp);
  tcp.resetLinks();
  CHECK(until([&] { return tcp.linksUp() == 1; }) < 2s);
  blockRdma(client);
  pass(1s);
  CHECK((accepted.read == 10'000 && atClient.movesToTcp == 1));
}

TEST_CASE_FIXTURE(Resuming, "resume: a port that refuses the link is left in peace") {
  tcp.serversListen = false;
  connect(kWithTcp);
  pass(10s);
  CHECK((tcp.linksUp() == 0 && clientStack.deadline() == kNever));
}

TEST_CASE_FIXTURE(Resuming, "resume: a server stops expecting a link that never comes") {
  tcp.serversListen = false;
  connect(kWithTcp);
  pass(29s);
  CHECK(tcp.links() == 1);
  pass(2s);
  CHECK((tcp.links() == 0 && serverStack.deadline() == kNever));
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
                                      Request{Request::Kind::kSummon, 3}.sign(secret, from, to)};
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
  auto [client, accepted] = connect(kWithoutTcp);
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
