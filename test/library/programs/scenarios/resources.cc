// What the library takes of a process.
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "scenario.h"

namespace {

std::string textOf(const char* path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

std::string statusField(const std::string& name) {
  const std::string status = textOf("/proc/self/status");
  const size_t start = status.find(name + ":") + name.size() + 1;
  return status.substr(start, status.find('\n', start) - start);
}

long countOpen() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

}  // namespace

SCENARIO("a program with no TCP socket gets no thread, descriptor or handler") {
  // Standard input, output and error, and the folder that is being read.
  REQUIRE(countOpen() == 4);
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0 && socket(AF_INET, SOCK_DGRAM, 0) >= 0);
  const int set = setWith(ends[0], EPOLLIN);
  for (int i = 0; i < 100; i++) {
    sendAll(ends[1], "x");
    REQUIRE(eventsOf(set, ends[0]) == EPOLLIN && receiveAll(ends[0], 1) == "x");
  }
  REQUIRE(statusOf(inChild([] {})) == 0 && countOpen() == 8);
  REQUIRE(std::stoi(statusField("Threads")) == 1 && std::stoul(statusField("SigCgt"), nullptr, 16) == 0);
}

SCENARIO("the program's descriptors have the numbers that they would have without it") {
  const rlimit usual{FD_SETSIZE, FD_SETSIZE};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &usual) == 0);
  for (int i = 0; i < 50; i++) {
    const Pair pair = Pair::joined();
    // The library's thread holds a low number for a moment, before it moves it up.
    pauseFor(5);
    REQUIRE(pair.client == (i == 0 ? 3 : 4 + 2 * i) && pair.server == 5 + 2 * i);
  }
}

SCENARIO("closing all other descriptors, in any way, leaves a stream joined") {
  const Pair pair = Pair::joined();
  const int first = pair.server + 1;
  REQUIRE(close_range(first, UINT32_MAX, 0) == 0);
  closefrom(first);
  for (int fd = first; fd < 8192; fd++) REQUIRE(close(fd) == -1 && errno == EBADF);
  pair.requireStillJoined();
  Pair::joined();
}

SCENARIO("no descriptor of the library's reaches the next program") {
  Pair::joined();
  // The three standard ones, and the folder that ls is reading.
  REQUIRE(std::system("test $(ls /proc/self/fd | wc -l) = 4") == 0);  // NOLINT(concurrency-mt-unsafe)
}

SCENARIO("connections that come and go leave nothing behind") {
  const auto churn = [] {
    for (int i = 0; i < 400; i++) {
      const Pair pair = Pair::joined();
      const int set = setWith(pair.server, EPOLLIN);
      pair.closeBoth();
      close(set);
    }
    pauseFor(50);
    return std::array{countOpen(), std::ranges::count(textOf("/proc/self/maps"), '\n'),
                      std::stol(statusField("RssAnon"))};
  };
  churn();
  const auto [open, mappings, kibibytes] = churn();
  churn();
  const std::array after = churn();
  REQUIRE(after[0] <= open + 4 && after[1] <= mappings + 4 && after[2] <= kibibytes + 160);
}
