// A connection's whole life, between this process and its child: it is busy, carries a burst, and is
// duplicated with bytes unread. Every byte is checked. It prints whether any came by another way than TCP.
#include "scenarios/scenario.h"

int main() {
  const Echo echo;
  const int set = epoll_create(1);  // failing.c takes epoll_create1() for the library's
  control(set, EPOLL_CTL_ADD, echo.fd, EPOLLIN);
  bool wasOffTcp = false;
  for (int round = 0; round < 100 && !wasOffTcp; round++) {
    wasOffTcp = echo.isOffTcp();
    if (round > 16) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  const std::string burst = patternAt(0, 400'000);
  for (int round = 0; round < 2; round++) {
    sendAll(echo.fd, burst);
    REQUIRE(eventsOf(set, echo.fd) == EPOLLIN && receiveAll(echo.fd, burst.size()) == burst);
  }
  sendAll(echo.fd, "unread");
  REQUIRE(eventsOf(set, echo.fd) == EPOLLIN);
  const int copy = dup(echo.fd);
  REQUIRE(receiveAll(copy, 6) == "unread" && shutdown(copy, SHUT_WR) == 0 && receiveAll(copy, 1).empty());
  REQUIRE(statusOf(echo.child) == 0);
  std::printf("%s\n", wasOffTcp ? "true" : "false");
}
