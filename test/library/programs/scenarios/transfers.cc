// Reading, writing and closing.
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "scenario.h"

SCENARIO("a call that would block says EAGAIN, at once or after its timeout") {
  const Pair pair = Pair::joined();
  char byte = 0;
  REQUIRE(recv(pair.server, &byte, 1, MSG_DONTWAIT) == -1 && errno == EAGAIN);
  for (const int name : {SO_RCVTIMEO, SO_SNDTIMEO})
    setOption(pair.server, SOL_SOCKET, name, timeval{0, 50'000});
  const auto start = std::chrono::steady_clock::now();
  REQUIRE(read(pair.server, &byte, 1) == -1 && errno == EAGAIN);
  REQUIRE(std::chrono::steady_clock::now() - start >= std::chrono::milliseconds(45));
  uint64_t sent = 0;
  for (ssize_t count = 0; count >= 0; count = write(pair.server, patternAt(sent, 1 << 20).data(), 1 << 20))
    sent += count;
  REQUIRE(errno == EAGAIN && sent > 1 << 20 && receiveAll(pair.client, sent) == patternAt(0, sent));
}

SCENARIO("a zero linger resets, and any other ends in good order") {
  for (const int seconds : {0, 5}) {
    const Pair pair = Pair::joined();
    setOption(pair.client, SOL_SOCKET, SO_LINGER, linger{1, seconds});
    sendAll(pair.client, "last");
    REQUIRE(close(pair.client) == 0 && receiveAll(pair.server, 4) == "last");
    char byte = 0;
    REQUIRE(seconds == 0 ? read(pair.server, &byte, 1) == -1 && errno == ECONNRESET
                         : read(pair.server, &byte, 1) == 0);
  }
}

SCENARIO("one long write and one long sendfile join part of the way through") {
  constexpr size_t kSize = 96 << 20;
  const std::string bytes = patternAt(0, kSize);
  const int file = memfd_create("bytes", 0);
  sendAll(file, bytes);
  for (const bool fromFile : {false, true}) {
    const Pair pair = Pair::fresh();
    const std::jthread writer([&] {
      off_t offset = 0;
      REQUIRE((fromFile ? sendfile(pair.client, file, &offset, kSize)
                        : write(pair.client, bytes.data(), kSize)) == kSize);
    });
    REQUIRE(receiveAll(pair.server, kSize) == bytes);
    REQUIRE((receivedByKernel(pair.server) < kSize) == hasLibrary);
  }
}

SCENARIO("one thread reads a socket while another writes it") {
  constexpr size_t kSize = 16 << 20;
  const Echo echo = Echo().join();
  const std::jthread writer([&] {
    for (size_t sent = 0; sent < kSize; sent += 1024) sendAll(echo.fd, patternAt(sent, 1024));
  });
  REQUIRE(receiveAll(echo.fd, kSize) == patternAt(0, kSize));
}

SCENARIO("a shutdown ends another thread's read") {
  const Pair pair = Pair::joined();
  const auto closer = soon([&] { REQUIRE(shutdown(pair.server, SHUT_RDWR) == 0); });
  char byte = 0;
  REQUIRE(read(pair.server, &byte, 1) == 0 && read(pair.client, &byte, 1) == 0);
}

SCENARIO("an IPv6 socket with a mapped address joins") {
  const int listener = socket(AF_INET6, SOCK_STREAM, 0);
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  REQUIRE(listen(listener, 1) == 0 &&
          getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  inet_pton(AF_INET6, "::ffff:127.0.0.1", &address.sin6_addr);
  const int client = socket(AF_INET6, SOCK_STREAM, 0);
  REQUIRE(connect(client, reinterpret_cast<sockaddr*>(&address), size) == 0);
  Pair{withoutDelay(client), acceptFrom(listener)}.join();
}

SCENARIO("asking for kernel TLS puts the unread bytes back in the kernel") {
  const Pair pair = Pair::joined();
  sendAll(pair.client, "before");
  // Whether the kernel has the module makes no difference. Until it is given keys, it passes bytes on.
  setsockopt(pair.server, IPPROTO_TCP, TCP_ULP, "tls", 3);
  REQUIRE(receiveAll(pair.server, 6) == "before");
  for (int i = 0; i < 200; i++) REQUIRE(!pair.isOffTcp());
}

SCENARIO("stdio reads the bytes that were unread, once the socket is standard input") {
  const Pair pair = Pair::joined();
  sendAll(pair.client, "a line\n");
  std::array<char, 16> line{};
  REQUIRE(dup2(pair.server, STDIN_FILENO) == 0 && std::fgets(line.data(), line.size(), stdin) != nullptr);
  REQUIRE(std::string(line.data()) == "a line\n");
}

SCENARIO("a writer with a small send buffer stays close to its reader") {
  const Pair pair = Pair::joined();
  const std::string burst = patternAt(0, 1 << 20);
  for (int round = 0; round < 8; round++) {
    const std::jthread writer([&] { sendAll(pair.client, burst); });
    REQUIRE(receiveAll(pair.server, burst.size()) == burst);
  }
  REQUIRE(setOption(pair.client, SOL_SOCKET, SO_SNDBUF, 4096) == 0 &&
          setOption(pair.server, SOL_SOCKET, SO_RCVBUF, 4096) == 0);
  pair.requireStillJoined();
  REQUIRE(send(pair.client, burst.data(), burst.size(), MSG_DONTWAIT) < std::ssize(burst) / 2);
}
