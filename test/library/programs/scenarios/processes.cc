// Children, and peers that are other processes.
#include <sched.h>

#include "scenario.h"

SCENARIO("a child that closes the socket, exits, or never touches it leaves the stream joined") {
  const Pair pair = Pair::joined();
  REQUIRE(statusOf(inChild([&] { pair.closeBoth(); })) == 0);
  REQUIRE(statusOf(inChild([] { std::exit(0); })) == 0);  // NOLINT(concurrency-mt-unsafe)
  REQUIRE(std::system("true") == 0);                      // NOLINT(concurrency-mt-unsafe)
  const pid_t sleeper = inChild(pause);
  pair.requireStillJoined();
  Pair::joined();
  kill(sleeper, SIGKILL);
}

SCENARIO("a child goes on with a socket that its parent has closed, unread bytes included") {
  const Pair pair = Pair::joined();
  sendAll(pair.client, "unread");
  const pid_t child = inChild([&] {
    pauseFor(50);
    REQUIRE(receiveAll(pair.server, 11) == "unread more");
    sendAll(pair.server, "answer");
  });
  REQUIRE(close(pair.server) == 0);
  sendAll(pair.client, " more");
  REQUIRE(receiveAll(pair.client, 100) == "answer" && statusOf(child) == 0);
}

SCENARIO("a server that accepts, forks and closes joins in the child") {
  const Pair pair = Pair::fresh();
  const pid_t child = inChild([&] {
    close(pair.client);
    for (std::string bytes; !(bytes = receiveAll(pair.server, 4)).empty();) sendAll(pair.server, bytes);
  });
  close(pair.server);
  repeatUntilJoined([&] {
    return avoidsTcp(pair.client, [&] {
      sendAll(pair.client, "ping");
      REQUIRE(receiveAll(pair.client, 4) == "ping");
    });
  });
  REQUIRE(close(pair.client) == 0 && statusOf(child) == 0);
}

SCENARIO("children that are forked while other threads are in the hooks can join streams of their own") {
  const Pair busy = Pair::joined();
  const std::jthread worker([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) busy.requireStillJoined();
  });
  for (int i = 0; i < 30; i++) REQUIRE(statusOf(inChild([] { Pair::joined().closeBoth(); })) == 0);
}

SCENARIO("system and popen hand on a socket with its unread bytes") {
  for (const bool piped : {false, true}) {
    const Pair pair = Pair::joined();
    sendAll(pair.client, "to cat");
    REQUIRE(shutdown(pair.client, SHUT_WR) == 0 && fcntl(pair.server, F_SETFD, 0) == 0);
    const std::string command = "cat <&" + std::to_string(pair.server) + " >&" + std::to_string(pair.server);
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    REQUIRE((piped ? pclose(popen(command.c_str(), "r")) : std::system(command.c_str())) == 0);
    REQUIRE(close(pair.server) == 0 && receiveAll(pair.client, 100) == "to cat");
    close(pair.client);
  }
}

SCENARIO("the peer of a killed process is told, in each kind of wait") {
  for (int kind = 0; kind < 3; kind++) {
    const Echo echo = Echo().join();
    pollfd input{echo.fd, POLLIN, 0};
    const auto killer = soon([&] { kill(echo.child, SIGKILL); });
    if (kind == 0) REQUIRE(eventsOf(setWith(echo.fd, EPOLLRDHUP | EPOLLET), echo.fd) == EPOLLRDHUP);
    if (kind == 1) REQUIRE(poll(&input, 1, -1) == 1);
    char byte = 0;
    REQUIRE(read(echo.fd, &byte, 1) == 0);
  }
}

SCENARIO("a peer in a user namespace that maps nobody is served, on TCP") {
  const Echo echo([] { REQUIRE(unshare(CLONE_NEWUSER) == 0); });
  for (int i = 0; i < 2000; i++) REQUIRE(!echo.isOffTcp());
}
