// Each operation that has a deadline gets all of its time, however long the stack has gone without running.
#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

struct AfterSilence : Checked {
  // No round sees the clock move, as in a loop that sleeps until one of the program's timers.
  void fallSilent() {
    pass(5s);
    now += 1h;
  }
};

TEST_CASE_FIXTURE(AfterSilence, "after a silence: a close sends what was accepted") {
  auto [client, server] = connect({.recvWindow = 1, .rcvbufScale = 1});
  server.paused = true;
  fallSilent();
  client.write(48'000);
  client.close();
  pass(59s);
  server.resume();
  settle();
  CHECK((server.read == 48'000 && server->peerEnded()));
}

TEST_CASE_FIXTURE(AfterSilence, "after a silence: a close with bytes unread sends what was accepted first") {
  auto [client, server] = connect();
  client.paused = true;
  stream(server, 1);
  fallSilent();
  client.write(48'000);
  client.close();
  settle();
  CHECK((server.read == 48'000 && server->readError() == ECONNRESET));
}

TEST_CASE_FIXTURE(AfterSilence,
                  "after a silence: a close does not count the time for which it could not run") {
  auto [client, server] = connect();
  client.write(48'000);
  client.close();
  turnClient();
  turnServer();
  now += 1h;
  settle();
  CHECK((server.read == 48'000 && server->peerEnded()));
}

TEST_CASE_FIXTURE(AfterSilence, "after a silence: an advert is not cancelled early") {
  auto [client, server] = connect({.rcvbufScale = 1, .zeroCopyThreshold = 16 << 10, .readSize = 16 << 10});
  server.paused = true;
  fallSilent();
  client.writeSize = 1 << 20;
  client.write(1 << 20);
  pass(999ms);
  CHECK(atClient.sent[Mid::kSrcAvailCancel] == 0);
  pass(1ms);
  CHECK(atClient.sent[Mid::kSrcAvailCancel] == 1);
}

TEST_CASE_FIXTURE(AfterSilence, "after a silence: keep-alive waits its interval") {
  auto [client, server] = connect();
  clientFabric->die(Death::kVanished);
  fallSilent();
  server->setKeepAlive(10s);
  pass(9s);
  CHECK_FALSE(server.closed());
  pass(1s);
  CHECK(server->readError() == ETIMEDOUT);
}

TEST_CASE_FIXTURE(AfterSilence, "after a silence: a dial and an accept have their whole time") {
  listen();
  fallSilent();
  const Program& client = dial({.limit = 200ms});
  turnClient();
  turnClient();
  now += 199ms;
  turnServer();
  settle();
  CHECK((client.connection != nullptr && server.programs.size() == 1));
}

}  // namespace
}  // namespace sdp::testing
