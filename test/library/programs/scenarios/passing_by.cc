// Calls that the hooks can't see.
#include <liburing.h>
#include <sys/syscall.h>

#include "scenario.h"

namespace {

// As Go makes them, with no help from libc.
long writeDirectly(long fd, const std::string& bytes) {
#if defined(__x86_64__)
  long result = SYS_write;
  asm volatile("syscall"
               : "+a"(result)
               : "D"(fd), "S"(bytes.data()), "d"(bytes.size())
               : "rcx", "r11", "memory");
#else
  long result = 0;
  asm volatile("mov x8, %1\n mov x0, %2\n mov x1, %3\n mov x2, %4\n svc #0\n mov %0, x0"
               : "=r"(result)
               : "i"(SYS_write), "r"(fd), "r"(bytes.data()), "r"(bytes.size())
               : "x0", "x1", "x2", "x8", "memory");
#endif
  return result;
}

}  // namespace

SCENARIO("a stream that has had a write past the hooks never joins") {
  const Pair pair = Pair::fresh();
  REQUIRE(writeDirectly(pair.client, "x") == 1 && receiveAll(pair.server, 1) == "x");
  for (int i = 0; i < 2000; i++) REQUIRE(!pair.isOffTcp());
}

SCENARIO("a write past the hooks after the join arrives in order, or resets the stream") {
  // Each bit says which way one write goes, or whether the reader catches up.
  for (unsigned plan = 0; plan < 128; plan++) {
    const Pair pair = Pair::joined();
    std::string got;
    ssize_t count = 1;
    const auto readOnce = [&] {
      std::array<char, 1000> bytes{};
      count = count > 0 ? read(pair.server, bytes.data(), bytes.size()) : count;
      REQUIRE(count >= 0 || errno == ECONNRESET);
      got.append(bytes.data(), std::max<ssize_t>(count, 0));
    };
    for (unsigned i = 0; i < 4 && count > 0; i++) {
      const std::string piece = patternAt(10 * uint64_t{i}, 10);
      (plan >> i & 1) != 0 ? writeDirectly(pair.client, piece)
                           : send(pair.client, piece.data(), 10, MSG_NOSIGNAL);
      if ((plan >> (4 + i) & 1) != 0) readOnce();
    }
    close(pair.client);
    while (count > 0) readOnce();
    REQUIRE(count < 0 ? hasLibrary : got == patternAt(0, 40));
    close(pair.server);
  }
}

SCENARIO("syscall() reads what was unread") {
  const Pair pair = Pair::joined();
  sendAll(pair.client, "x");
  char byte = 0;
  REQUIRE(syscall(SYS_read, pair.server, &byte, 1) == 1 && byte == 'x');
}

SCENARIO("a program with an io_uring stays on TCP, even if it begins with libc's calls") {
  io_uring ring{};
  REQUIRE(io_uring_queue_init(4, &ring, 0) == 0);
  const Echo echo;
  for (int i = 0; i < 2000; i++) REQUIRE(!echo.isOffTcp());
  sendAll(echo.fd, "x");
  char byte = 0;
  io_uring_prep_recv(io_uring_get_sqe(&ring), echo.fd, &byte, 1, 0);
  io_uring_cqe* completion = nullptr;
  REQUIRE(io_uring_submit(&ring) == 1 && io_uring_wait_cqe(&ring, &completion) == 0 && byte == 'x');
}
