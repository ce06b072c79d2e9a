// epoll, poll and select.
#include <sys/resource.h>
#include <sys/select.h>

#include "scenario.h"

SCENARIO("a set inside another becomes ready, whether it was put there before the join or after") {
  for (const bool before : {true, false}) {
    const Pair pair = Pair::fresh();
    const int inner = setWith(pair.server, EPOLLIN);
    if (!before) pair.join();
    const int outer = setWith(inner, EPOLLIN);
    for (int i = 0; i < 100; i++) pair.isOffTcp();
    const auto writer = soon([&] { sendAll(pair.client, "x"); });
    REQUIRE(eventsOf(outer, inner) == EPOLLIN && eventsOf(inner, pair.server) == EPOLLIN);
  }
}

SCENARIO("poll and select see a set become ready") {
  const Pair pair = Pair::joined();
  pollfd watched{setWith(pair.server, EPOLLIN), POLLIN, 0};
  REQUIRE(poll(&watched, 1, 0) == 0);
  const auto writer = soon([&] { sendAll(pair.client, "x"); });
  REQUIRE(poll(&watched, 1, -1) == 1);
  fd_set readable{};
  FD_SET(watched.fd, &readable);
  REQUIRE(select(watched.fd + 1, &readable, nullptr, nullptr, nullptr) == 1);
  REQUIRE(receiveAll(pair.server, 1) == "x");
  pair.requireStillJoined();
}

SCENARIO("a socket in two sets wakes a thread on each") {
  const Pair pair = Pair::fresh();
  const int first = setWith(pair.server, EPOLLIN | EPOLLET);
  const int second = setWith(pair.join().server, EPOLLIN);
  eventsOf(first, pair.server, 0);
  {
    const std::jthread other([&] { REQUIRE(eventsOf(first, pair.server) == EPOLLIN); });
    const auto writer = soon([&] { sendAll(pair.client, "x"); });
    REQUIRE(eventsOf(second, pair.server) == EPOLLIN);
  }
  REQUIRE(receiveAll(pair.server, 1) == "x");
  pair.requireStillJoined();
}

SCENARIO("a socket that was added before its connect is not lost") {
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  const int set = setWith(client, EPOLLIN | EPOLLRDHUP | EPOLLET);
  const Pair pair = Pair::fresh(client).join();
  eventsOf(set, client, 0);
  const auto writer = soon([&] { sendAll(pair.server, "x"); });
  REQUIRE(eventsOf(set, client) == EPOLLIN);
}

SCENARIO("epoll_ctl on one thread wakes epoll_wait on another") {
  const Pair pair = Pair::joined();
  sendAll(pair.client, "x");
  const int set = epoll_create1(0);
  for (const int operation : {EPOLL_CTL_ADD, EPOLL_CTL_MOD, EPOLL_CTL_MOD}) {
    const auto changer = soon([&] { control(set, operation, pair.server, EPOLLIN | EPOLLONESHOT); });
    REQUIRE(eventsOf(set, pair.server) == EPOLLIN && eventsOf(set, pair.server, 0) == 0);
  }
}

SCENARIO("each arrival gives an edge, although earlier bytes are unread, and FIONREAD counts them all") {
  const Pair pair = Pair::joined();
  const int set = setWith(pair.server, EPOLLIN | EPOLLET);
  for (int total = 500; total < 100'000; total += 500) {
    sendAll(pair.client, patternAt(total - 500, 500));
    int unread = 0;
    REQUIRE(eventsOf(set, pair.server) == EPOLLIN && ioctl(pair.server, FIONREAD, &unread) == 0);
    REQUIRE(unread == total && eventsOf(set, pair.server, 0) == 0);
  }
}

SCENARIO("a short read with a hang-up is the end of the stream") {
  for (const size_t size : {10, 5000, 60'000}) {
    const Pair pair = Pair::joined();
    const int set = setWith(pair.server, EPOLLRDHUP);
    sendAll(pair.client, patternAt(0, 100));
    sendAll(pair.client, patternAt(100, size));
    sendAll(pair.client, patternAt(100 + size, 100));
    REQUIRE(close(pair.client) == 0 && eventsOf(set, pair.server) == EPOLLRDHUP);
    std::string bytes(1 << 20, 0);
    bytes.resize(read(pair.server, bytes.data(), bytes.size()));
    REQUIRE(bytes == patternAt(0, size + 200));
  }
}

SCENARIO("a busy socket doesn't starve a pipe, in any kind of wait") {
  const Pair pair = Pair::joined();
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  sendAll(pair.client, "x");
  sendAll(ends[1], "x");
  std::array<pollfd, 2> both{{{pair.server, POLLIN, 0}, {ends[0], POLLIN, 0}}};
  REQUIRE(poll(both.data(), 2, 0) == 2);
  const int set = setWith(pair.server, EPOLLIN);
  control(set, EPOLL_CTL_ADD, ends[0], EPOLLIN);
  std::map<uint64_t, int> counts;
  for (epoll_event event{}; counts[ends[0]] < 100 || counts[pair.server] < 100; counts[event.data.u64]++)
    REQUIRE(epoll_wait(set, &event, 1, -1) == 1);
}

SCENARIO("workers that share a one-shot set serve each request once") {
  constexpr int kRequests = 2000;
  std::vector<Pair> pairs;
  const int set = epoll_create1(0);
  for (int i = 0; i < 4; i++)
    control(set, EPOLL_CTL_ADD, pairs.emplace_back(Pair::fresh()).server, EPOLLIN | EPOLLONESHOT);
  for (int i = 0; i < 3; i++) {
    std::thread([set] {
      for (epoll_event event{}; epoll_wait(set, &event, 1, -1) == 1;) {
        const int fd = static_cast<int>(event.data.u64);
        std::array<char, 8> bytes{};
        REQUIRE(recv(fd, bytes.data(), bytes.size(), MSG_DONTWAIT) == 8 && write(fd, bytes.data(), 8) == 8);
        control(set, EPOLL_CTL_MOD, fd, EPOLLIN | EPOLLONESHOT);
      }
    }).detach();
  }
  std::vector<std::jthread> clients;
  for (const Pair pair : pairs) {
    clients.emplace_back([pair] {
      uint64_t offset = 0;
      const auto request = [&] {
        sendAll(pair.client, patternAt(offset += 8, 8));
        REQUIRE(receiveAll(pair.client, 8) == patternAt(offset, 8));
      };
      repeatUntilJoined([&] { return avoidsTcp(pair.client, request); });
      for (int i = 0; i < kRequests; i++) request();
    });
  }
}

SCENARIO("a blocked accept returns when its listener is shut down") {
  Pair::joined();
  const int listener = listenOnLoopback();
  const auto closer = soon([&] { REQUIRE(shutdown(listener, SHUT_RDWR) == 0); });
  REQUIRE(accept(listener, nullptr, nullptr) == -1 && errno == EINVAL);
}

SCENARIO("an idle program sleeps") {
  const Pair pair = Pair::joined();
  const int set = setWith(pair.server, EPOLLIN);
  rusage before{};
  rusage after{};
  getrusage(RUSAGE_SELF, &before);
  REQUIRE(eventsOf(set, pair.server, 1000) == 0);
  getrusage(RUSAGE_SELF, &after);
  const auto microseconds = [](const rusage& used) {
    return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1'000'000 + used.ru_utime.tv_usec +
           used.ru_stime.tv_usec;
  };
  REQUIRE(after.ru_nvcsw - before.ru_nvcsw < 30 && microseconds(after) - microseconds(before) < 50'000);
  pair.requireStillJoined();
}
