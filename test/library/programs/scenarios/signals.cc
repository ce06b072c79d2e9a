// Signals, their handlers, and cancelled threads.
#include <pthread.h>
#include <sys/select.h>
#include <sys/signalfd.h>

#include <csetjmp>

#include "scenario.h"

SCENARIO("a signal interrupts each kind of wait, even while that spins") {
  const Pair pair = Pair::joined();
  const int set = setWith(pair.server, EPOLLIN);
  static std::atomic<int> handled{0};
  handle(SIGALRM, [](int) { handled++; });
  for (int round = 0; round < 400; round++) {
    pair.isOffTcp();
    epoll_event event{};
    pollfd input{pair.server, POLLIN, 0};
    fd_set readable{};
    FD_SET(pair.server, &readable);
    handled = 0;
    tickEvery(100);
    const ssize_t result = round % 4 == 0   ? epoll_wait(set, &event, 1, -1)
                           : round % 4 == 1 ? poll(&input, 1, -1)
                           : round % 4 == 2 ? select(pair.server + 1, &readable, nullptr, nullptr, nullptr)
                                            : read(pair.server, &event, 1);
    REQUIRE(result == -1 && errno == EINTR && handled > 0);
    tickEvery(0);
  }
  pair.requireStillJoined();
}

SCENARIO("ppoll lets in a signal that was pending, and blocks it again") {
  const Pair pair = Pair::joined();
  static std::atomic<int> handled{0};
  handle(SIGUSR1, [](int) { handled++; });
  sigset_t none{};
  sigset_t blocked{};
  sigaddset(&blocked, SIGUSR1);
  REQUIRE(pthread_sigmask(SIG_BLOCK, &blocked, nullptr) == 0 && raise(SIGUSR1) == 0);
  pollfd input{pair.server, POLLIN, 0};
  REQUIRE(ppoll(&input, 1, nullptr, &none) == -1 && errno == EINTR && handled == 1);
  REQUIRE(raise(SIGUSR1) == 0 && handled == 1);
}

SCENARIO("a handler writes to a socket that the interrupted code is using") {
  static const Pair pair = Pair::joined();
  static std::atomic<int> written{0};
  handle(SIGALRM, [](int) { written += send(pair.client, "h", 1, MSG_DONTWAIT) == 1 ? 1 : 0; }, SA_RESTART);
  tickEvery(100);
  int heard = 0;
  for (char byte = 0; written < 3000;) {
    sendAll(pair.client, "m");
    for (byte = 0; byte != 'm'; heard += byte == 'h' ? 1 : 0) REQUIRE(read(pair.server, &byte, 1) == 1);
  }
  tickEvery(0);
  REQUIRE(receiveAll(pair.server, written - heard) == std::string(written - heard, 'h'));
  pair.requireStillJoined();
}

SCENARIO("a handler jumps out of a blocked read") {
  static const Pair pair = Pair::joined();
  static sigjmp_buf out;
  handle(SIGALRM, [](int) { siglongjmp(out, 1); });
  for (static int round = 0; round < 200; round++) {
    char byte = 0;
    if (sigsetjmp(out, 1) == 0) REQUIRE(ualarm(1 + round, 0) == 0 && read(pair.server, &byte, 1) == -2);
    pair.requireStillJoined();
  }
}

SCENARIO("the program sees its own handlers, and one that resets itself runs once") {
  static std::atomic<int> handled{0};
  const auto handler = +[](int) { handled++; };
  handle(SIGUSR1, handler, static_cast<int>(SA_RESETHAND));
  Pair::joined();
  struct sigaction seen{};
  REQUIRE(sigaction(SIGUSR1, nullptr, &seen) == 0 && seen.sa_handler == handler &&
          (seen.sa_flags & SA_SIGINFO) == 0);
  REQUIRE(raise(SIGUSR1) == 0 && handled == 1 && signal(SIGUSR1, handler) == SIG_DFL);
  REQUIRE(signal(SIGUSR1, SIG_IGN) == handler);
}

SCENARIO("a signal that the program blocks later reaches its signalfd, and no thread of the library's") {
  Pair::joined();
  sigset_t blocked{};
  sigaddset(&blocked, SIGTERM);
  REQUIRE(pthread_sigmask(SIG_BLOCK, &blocked, nullptr) == 0 && kill(getpid(), SIGTERM) == 0);
  signalfd_siginfo info{};
  REQUIRE(read(signalfd(-1, &blocked, 0), &info, sizeof info) == sizeof info);
}

SCENARIO("a socket is closed under a blocked reader, by dup2 and a signal, as the JVM does it") {
  const Pair pair = Pair::joined();
  std::array<int, 2> ended{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ended.data()) == 0 && close(ended[1]) == 0);
  handle(SIGUSR1, [](int) {});
  const auto closer = soon([&, reader = pthread_self()] {
    REQUIRE(dup2(ended[0], pair.server) == pair.server && pthread_kill(reader, SIGUSR1) == 0);
  });
  char byte = 0;
  const ssize_t result = read(pair.server, &byte, 1);
  REQUIRE((result == 0 || errno == EINTR) && receiveAll(pair.client, 1).empty());
}

SCENARIO("a thread is cancelled in a blocked read") {
  static const Pair pair = Pair::joined();
  for (int round = 0; round < 20; round++) {
    pthread_t reader{};
    void* result = nullptr;
    const auto body = [](void* byte) { return read(pair.server, &byte, 1) == 1 ? byte : nullptr; };
    REQUIRE(pthread_create(&reader, nullptr, body, nullptr) == 0);
    pauseFor(round % 3);
    REQUIRE(pthread_cancel(reader) == 0 && pthread_join(reader, &result) == 0 && result == PTHREAD_CANCELED);
    pair.requireStillJoined();
  }
}
