#include "engine/engine.h"

#include <doctest/doctest.h>

#include "support/memory_fabric.h"
#include "support/pattern.h"

namespace sdp::testing {
namespace {

using engine::EventType;
using engine::Transport;

struct Engines {
  using Close = engine::Socket::Close;
  using Types = std::vector<EventType>;

  Engines() {
    for (engine::Engine* each : {&client, &server}) each->attach(Transport::kRdma, network.openFabric());
    listener = server.listen(Transport::kRdma, {.local = address, .backlog = 3}, {}, cmTimeout(20), failure);
  }
  ~Engines() {
    client.closeAll();
    server.closeAll();
    standIn();
    CHECK((budget.bytes == 0 && network.violations().empty()));
  }

  // Both programs are busy.
  void standIn() {
    while (client.standIn({}) + server.standIn({}) > 0) {
    }
  }

  static std::vector<engine::Event> eventsOf(engine::Engine& source) {
    std::vector<engine::Event> events;
    source.round({});
    while (const auto event = source.sockets().nextEvent()) events.push_back(*event);
    return events;
  }
  static Types typesOf(engine::Engine& source) {
    Types types;
    for (const engine::Event& event : eventsOf(source)) types.push_back(event.type);
    return types;
  }

  engine::Stream* dial() { return client.dial(Transport::kRdma, {.options = {.peer = address}}, failure); }

  std::pair<engine::Stream*, engine::Stream*> connect() {
    engine::Stream* dialed = dial();
    standIn();
    eventsOf(client);
    return {dialed, static_cast<engine::Stream*>(server.sockets().find(eventsOf(server).back().value))};
  }

  const Address address{.ip = Address::loopback(Family::kIpv4).ip, .port = 7};
  MemoryNetwork network;
  Budget budget;
  engine::Engine client{budget};
  engine::Engine server{budget};
  engine::Server* listener;
  Failure failure;
};

TEST_CASE_FIXTURE(Engines, "engine: a busy server's handshakes complete up to the backlog") {
  for (int i = 0; i < 5; i++) dial();
  standIn();
  CHECK(typesOf(client) == Types(3, EventType::kConnected));
  CHECK(typesOf(server) == Types(3, EventType::kAccepted));
}

TEST_CASE_FIXTURE(Engines, "engine: closing a server resets the connections that its program never saw") {
  engine::Stream* stream = dial();
  standIn();
  eventsOf(client);
  stream->setReading(true);
  server.close(*listener, Close::kOrderly);
  standIn();
  CHECK(typesOf(server).empty());
  CHECK(typesOf(client) == Types{EventType::kReadFailed});
}

TEST_CASE_FIXTURE(Engines, "engine: a program that blocks inside an event holds up neither direction") {
  auto [writer, reader] = connect();
  reader->setReading(true);
  writer->write(pattern(0, 100));
  server.round({});
  REQUIRE(server.sockets().nextEvent()->type == EventType::kReadable);
  REQUIRE(writer->write(pattern(100, 200'000)) == 200'000);
  standIn();
  CHECK(reader->connection()->unread() == 200'100);
  CHECK(writer->connection()->sendHalf().unsent() == 0);
}

TEST_CASE_FIXTURE(Engines, "engine: input stays in its buffers until the program has been away for long") {
  auto [writer, reader] = connect();
  reader->setReading(true);
  eventsOf(server);
  REQUIRE(writer->write(pattern(0, 200'000)) == 200'000);
  while (client.standIn({}) + server.standIn({}, engine::Engine::Absence::kShort) > 0) {
  }
  CHECK(reader->connection()->recvHalf().holdsNewBuffers());
  CHECK(writer->connection()->sendHalf().unsent() > 0);
  standIn();
  CHECK(reader->connection()->unread() == 200'000);
}

TEST_CASE_FIXTURE(Engines,
                  "engine: a batch leaves as far as it is published, and exit ends it in good order") {
  auto [writer, reader] = connect();
  uint32_t published = 0;
  client.stage().attach(pattern(0, 1000), published);
  REQUIRE(client.stage().beginBatch(*writer, 1000));
  published = 300;
  standIn();
  CHECK(reader->connection()->unread() == 300);
  published = 700;
  client.closeAll();
  standIn();
  std::array<std::byte, 700> bytes;
  CHECK((reader->read(bytes) == 700 && matchesPattern(0, bytes) && reader->connection()->peerEnded()));
}

TEST_CASE_FIXTURE(Engines, "engine: a close sees input that no round has, and is then a reset") {
  auto [writer, reader] = connect();
  writer->setReading(true);
  writer->write(pattern(0, 1));
  SUBCASE("of one socket") { server.close(*reader, Close::kOrderly); }
  SUBCASE("at exit") { server.closeAll(); }
  standIn();
  CHECK(typesOf(client) == Types{EventType::kReadFailed});
}

TEST_CASE_FIXTURE(Engines, "engine: a stream that an event has just made is not read in the same round") {
  engine::Stream* dialed = dial();
  standIn();
  eventsOf(client);
  dialed->write(pattern(0, 1));
  standIn();
  server.round({});
  static_cast<engine::Stream*>(server.sockets().find(server.sockets().nextEvent()->value))->setReading(true);
  standIn();
  CHECK_FALSE(server.sockets().nextEvent());
  CHECK(typesOf(server) == Types{EventType::kReadable});
}

}  // namespace
}  // namespace sdp::testing
