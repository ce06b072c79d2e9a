// How memory and slots are shared among connections.
#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

constexpr uint64_t kMiB = 1 << 20;

struct Crowd : Checked {
  void add(size_t count) {
    for (size_t i = 0; i < count; i++) connect();
  }

  // Each client from `first` on always has more to send, and each loop has a turn every 10 ms.
  void runFlatOut(Time duration, size_t first = 0) {
    for (const Time end = now + duration; now < end; now += 10ms) {
      for (size_t i = first; i < clients.size(); i++) {
        if (clients[i].wanted - clients[i].written < kMiB) clients[i].write(kMiB);
      }
      turnClient();
      turnServer();
      REQUIRE(serverBudget.bytes <= serverBudget.memoryLimit);
    }
  }

  // The least that any server read, as a part of the most, while running for `duration`.
  double evenness(Time duration) {
    std::vector<uint64_t> read;
    read.reserve(server.programs.size());
    for (const Program& program : server.programs) read.push_back(program.read);
    runFlatOut(duration);
    for (size_t i = 0; i < read.size(); i++) read[i] = server.programs[i].read - read[i];
    return static_cast<double>(std::ranges::min(read)) / static_cast<double>(std::ranges::max(read));
  }
};

TEST_CASE_FIXTURE(Crowd, "sharing: a newcomer has its share of a tight budget within a second") {
  serverBudget.memoryLimit = 2 * kMiB;
  add(1);
  runFlatOut(500ms);
  const uint64_t alone = server.programs[0]->info().bufferBytes;
  add(7);
  runFlatOut(1s);
  CHECK(server.programs[0]->info().bufferBytes < alone / 4);
  CHECK(evenness(200ms) > 0.7);
}

TEST_CASE_FIXTURE(Crowd, "sharing: slots go round, and those without one are as fast in small buffers") {
  serverBudget.maxLargeSockets = 2;
  serverBudget.memoryLimit = kMiB;
  add(2);
  runFlatOut(500ms);
  add(2);
  std::array<bool, 4> hadSlot{};
  for (int step = 0; step < 10; step++) {
    runFlatOut(100ms);
    for (size_t i = 0; i < 4; i++)
      hadSlot[i] = hadSlot[i] || server.programs[i]->info().recvSize > kSmallPayload;
    REQUIRE(serverBudget.largeSockets <= 2);
  }
  CHECK(hadSlot == std::array{true, true, true, true});
  CHECK(evenness(2s) > 0.7);
}

TEST_CASE_FIXTURE(Crowd, "sharing: a stalled reader keeps its bytes, and gives up its buffers and its slot") {
  auto [client, server] = connect();
  server.paused = true;
  stream(client, 16 * kMiB);
  pass(900ms);
  CHECK(server->unread() >= 4 * kMiB);
  CHECK(serverBudget.largeSockets == 0);
  CHECK(serverBudget.bytes <= server->unread() + (64 << 10) + kIdleBytes);
  pass(5s);
  CHECK(serverStack.deadline() == kNever);
  server.resume();
  settle();
  CHECK(server.read == 16 * kMiB);
}

TEST_CASE_FIXTURE(Crowd, "sharing: a crowd's readers get a small window until they have really stalled") {
  add(32);
  for (Program& reader : server.programs) reader.paused = true;
  for (Program& client : clients) client.write(2 * kMiB);
  pass(100ms);
  CHECK(serverBudget.bytes < 48 * kMiB);
  pass(900ms);
  for (const Program& reader : server.programs) CHECK(reader->unread() == 2 * kMiB);
}

TEST_CASE_FIXTURE(Crowd, "sharing: the window stays open for a reader that stalls through a lull") {
  auto [client, server] = connect();
  server.paused = true;
  stream(client, kMiB);
  pass(5s);
  REQUIRE(server->info().recvSize == kSmallPayload);
  stream(client, 2 * kMiB);
  CHECK(server->unread() == 3 * kMiB);
}

TEST_CASE_FIXTURE(Crowd, "sharing: a peer that closes is given room for all that it had accepted") {
  auto [client, server] = connect();
  server.paused = true;
  stream(client, 3 * kMiB);
  client.writeSize = kMiB;
  client.write(3 * kMiB);
  REQUIRE(client.written == 6 * kMiB);
  settle();
  REQUIRE(client->info().unsentBytes > kMiB);
  client.close();
  settle();
  CHECK((server->unread() == 6 * kMiB && server->peerEnded()));
}

TEST_CASE_FIXTURE(Crowd,
                  "sharing: with the budget spent on stalled readers, another connection still moves") {
  serverBudget.memoryLimit = 20 * kIdleBytes;
  add(16);
  for (size_t i = 1; i < 16; i++) server.programs[i].paused = true;
  runFlatOut(2s, 1);
  REQUIRE(serverBudget.tight());
  stream(clients[0], kMiB);
  CHECK(server.programs[0].read == kMiB);
}

TEST_CASE_FIXTURE(Crowd, "sharing: many small buffers go again when their connection falls idle") {
  serverBudget.maxLargeSockets = 1;
  add(2);
  runFlatOut(100ms);
  REQUIRE(server.programs[1]->info().recvCredits > 2 * kSmallBufferCount);
  pass(3s);
  CHECK(serverBudget.bytes == 2 * kIdleBytes);
  CHECK(serverBudget.claimants + serverBudget.slotWaiters + serverBudget.largeSockets == 0);
}

}  // namespace
}  // namespace sdp::testing
