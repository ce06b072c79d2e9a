// echo serve          prints its port, and sends back what one client sends
// echo PORT ROUNDS    makes that many checked round trips
//
// At the end, each prints the bytes that it has read, and how many of them had crossed TCP. A client first
// waits for the end of its input.
#include "common.h"

int main(int count, char** arguments) {
  std::array<char, 1000> bytes{};
  uint64_t received = 0;
  int fd = -1;
  if (count == 2) {
    const int listener = listenOnLoopback();
    std::printf("%d\n", ntohs(addressOf(listener).sin_port));
    std::fflush(stdout);
    fd = acceptFrom(listener);
    for (ssize_t size = 0; (size = read(fd, bytes.data(), bytes.size())) > 0; received += size)
      REQUIRE(write(fd, bytes.data(), size) == size);
  } else {
    REQUIRE(count == 3);
    fd = connectTo({AF_INET, htons(std::stoi(arguments[1])), {htonl(INADDR_LOOPBACK)}, {}});
    for (int round = std::stoi(arguments[2]); round > 0; round--, received += bytes.size()) {
      const std::string sent = patternAt(received, bytes.size());
      REQUIRE(write(fd, sent.data(), sent.size()) == std::ssize(sent));
      REQUIRE(recv(fd, bytes.data(), bytes.size(), MSG_WAITALL) == std::ssize(bytes));
      REQUIRE(std::string(bytes.data(), bytes.size()) == sent);
    }
    std::puts("finished");
    std::fflush(stdout);
    while (std::getchar() != EOF) continue;
  }
  std::printf("{\"received\":%lu,\"byKernel\":%lu}\n", received, receivedByKernel(fd));
}
