// Many threads at once, which is also what ThreadSanitizer watches.
#include <algorithm>
#include <mutex>
#include <vector>

#include "scenario.h"

SCENARIO("threads join, wait on, pass on and close their own connections at once") {
  Pair::joined();
  std::mutex connecting;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < 12; round++) {
        const Pair pair = (std::lock_guard(connecting), Pair::fresh()).join();
        const int set = setWith(pair.server, round % 2 == 0 ? EPOLLIN : EPOLLIN | EPOLLET);
        const std::string bytes = patternAt(0, 300'000);
        std::jthread writer([&] { sendAll(pair.client, bytes); });
        REQUIRE(eventsOf(set, pair.server) == EPOLLIN);
        if (round % 3 == 0) close(dup(pair.server));
        REQUIRE(receiveAll(pair.server, bytes.size()) == bytes);
        writer.join();
        pair.closeBoth();
        close(set);
      }
    });
  }
}

SCENARIO("threads share one set of one-shot events, and hand its sockets to each other") {
  const int set = epoll_create1(EPOLL_CLOEXEC);
  std::array<Pair, 3> pairs{Pair::fresh(), Pair::fresh(), Pair::fresh()};
  for (const Pair& pair : pairs) control(set, EPOLL_CTL_ADD, pair.server, EPOLLIN | EPOLLONESHOT);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([set](const std::stop_token& stop) {
      for (epoll_event event{}; !stop.stop_requested();) {
        if (epoll_wait(set, &event, 1, 20) != 1) continue;
        const auto fd = static_cast<int>(event.data.u64);
        sendAll(fd, receiveAll(fd, 4));
        control(set, EPOLL_CTL_MOD, fd, EPOLLIN | EPOLLONESHOT);
      }
    });
  }
  const auto isOffTcp = [](const Pair& pair) {
    return avoidsTcp(pair.client, [&] {
      sendAll(pair.client, "ping");
      REQUIRE(receiveAll(pair.client, 4) == "ping");
    });
  };
  repeatUntilJoined([&] { return std::ranges::count_if(pairs, isOffTcp) == std::ssize(pairs); });
  for (int round = 0; round < 500; round++) std::ranges::for_each(pairs, isOffTcp);
}
