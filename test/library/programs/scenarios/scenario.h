// Each scenario must pass on plain TCP too, which shows that it asks for nothing more.
#pragma once

#include <atomic>
#include <map>

#include "../common.h"

inline std::map<std::string, void (*)()>& scenarios() {
  static std::map<std::string, void (*)()> all;
  return all;
}

#define JOINED_NAME(first, second) first##second
#define NUMBERED_SCENARIO(name, number)                                \
  static void JOINED_NAME(scenario, number)();                         \
  [[maybe_unused]] static const bool JOINED_NAME(isListed, number) =   \
      scenarios().emplace(name, JOINED_NAME(scenario, number)).second; \
  static void JOINED_NAME(scenario, number)()
#define SCENARIO(name) NUMBERED_SCENARIO(name, __COUNTER__)

inline bool hasLibrary = false;

inline void sendAll(int fd, const std::string& bytes) {
  REQUIRE(write(fd, bytes.data(), bytes.size()) == std::ssize(bytes));
}

// Gives fewer at the end of the stream.
inline std::string receiveAll(int fd, size_t size) {
  std::string bytes(size, 0);
  size_t done = 0;
  for (pollfd input{fd, POLLIN, 0}; done < size;) {
    const ssize_t count = poll(&input, 1, -1) == 1 ? read(fd, &bytes[done], size - done) : -1;
    if (count == 0) break;
    REQUIRE(count > 0 || errno == EINTR || errno == EAGAIN);
    done += std::max<ssize_t>(count, 0);
  }
  return bytes.substr(0, done);
}

// Calls `exchange`, which brings `fd` some bytes, and says whether they came by another way than TCP.
inline bool avoidsTcp(int fd, auto exchange) {
  const uint64_t before = receivedByKernel(fd);
  exchange();
  return receivedByKernel(fd) == before;
}

// Under the library, goes on until `isOffTcp` says yes.
inline void repeatUntilJoined(auto isOffTcp) {
  for (int rounds = 0; !isOffTcp() && (hasLibrary || rounds < 50); rounds++) {
    REQUIRE(rounds < 5000);
    if (rounds > 50) pauseFor(1);
  }
}

// Both ends of a connection, in this process.
struct Pair {
  static Pair fresh(int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    static const int listener = listenOnLoopback();
    connectTo(addressOf(listener), client);
    return {client, acceptFrom(listener)};
  }
  static Pair joined() { return fresh().join(); }

  bool isOffTcp() const {
    const auto crosses = [](int from, int to) {
      return avoidsTcp(to, [&] {
        sendAll(from, "ping");
        REQUIRE(receiveAll(to, 4) == "ping");
      });
    };
    const bool there = crosses(client, server);
    return crosses(server, client) && there;
  }
  Pair join() const {
    return repeatUntilJoined([&] { return isOffTcp(); }), *this;
  }
  void requireStillJoined() const { REQUIRE(isOffTcp() == hasLibrary); }
  void closeBoth() const { REQUIRE(close(client) == 0 && close(server) == 0); }

  int client;
  int server;
};

// A connection to a child process, which sends back what it gets.
struct Echo {
  explicit Echo(void (*prepare)() = [] {}) {
    const int listener = listenOnLoopback();
    const sockaddr_in address = addressOf(listener);
    child = inChild([&] {
      prepare();
      const int own = connectTo(address);
      std::array<char, 4096> bytes{};
      for (ssize_t count = 0; (count = read(own, bytes.data(), bytes.size())) > 0;)
        REQUIRE(write(own, bytes.data(), count) == count);
    });
    fd = acceptFrom(listener);
    close(listener);
  }

  bool isOffTcp() const {
    return avoidsTcp(fd, [&] {
      sendAll(fd, "ping");
      REQUIRE(receiveAll(fd, 4) == "ping");
    });
  }
  Echo join() const {
    return repeatUntilJoined([&] { return isOffTcp(); }), *this;
  }

  pid_t child;
  int fd;
};

inline void control(int set, int operation, int fd, uint32_t events) {
  epoll_event event{events, {.u64 = static_cast<uint64_t>(fd)}};
  REQUIRE(epoll_ctl(set, operation, fd, &event) == 0);
}

inline int setWith(int fd, uint32_t events) {
  const int set = epoll_create1(EPOLL_CLOEXEC);
  control(set, EPOLL_CTL_ADD, fd, events);
  return set;
}

// The events of `fd`, which must be the only one that is ready.
inline uint32_t eventsOf(int set, int fd, int timeout = -1) {
  std::array<epoll_event, 4> events{};
  const int count = epoll_wait(set, events.data(), events.size(), timeout);
  REQUIRE(count == 0 || (count == 1 && events[0].data.u64 == static_cast<uint64_t>(fd)));
  return count == 1 ? events[0].events : 0;
}

// Runs `act` on another thread, once this one has had time to fall asleep.
inline std::jthread soon(auto act) {
  return std::jthread([act] {
    pauseFor(30);
    act();
  });
}
