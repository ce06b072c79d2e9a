// The counts of a real TCP connection, by which a stream orders its bytes between the two paths.
#include "socket/os_socket.h"

#include <doctest/doctest.h>
#include <netinet/in.h>
#include <unistd.h>

namespace sdp::sockets {
namespace {

std::pair<Descriptor, Descriptor> loopbackConnection() {
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in name{
      .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  REQUIRE(bind(listener.get(), address, size) == 0);
  REQUIRE(listen(listener.get(), 1) == 0);
  REQUIRE(getsockname(listener.get(), address, &size) == 0);
  Descriptor client(socket(AF_INET, SOCK_STREAM, 0));
  REQUIRE(connect(client.get(), address, size) == 0);
  return {std::move(client), Descriptor(accept(listener.get(), nullptr, nullptr))};
}

TEST_CASE("kernel socket: bytes that others wrote are counted, at either end") {
  const auto [client, server] = loopbackConnection();
  for (const int fd : {client.get(), server.get()}) {
    REQUIRE(write(fd, "before", 6) == 6);
    OsSocket counted(fd);
    REQUIRE(counted.loadCounts());
    std::array<char, 10> own{};
    const iovec piece{own.data(), own.size()};
    REQUIRE(counted.send(Gather({&piece, 1})) == 10);
    CHECK_FALSE(counted.countOthersWrites());
    CHECK(counted.sent() == 16);

    REQUIRE(write(fd, "x", 1) == 1);
    CHECK(counted.countOthersWrites());
    CHECK(counted.sent() == 17);
    CHECK_FALSE(counted.countOthersWrites());
  }
}

}  // namespace
}  // namespace sdp::sockets
