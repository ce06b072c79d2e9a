// The counts of a real TCP connection, by which a stream orders its bytes between the two paths.
#include "socket/os_socket.h"

#include <doctest/doctest.h>
#include <netinet/in.h>
#include <unistd.h>

#include "sdp/framed/receiver.h"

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

TEST_CASE("kernel socket: bytes that never reach their mark are held only up to a limit") {
  struct NoFrames final : framed::FrameReader::Handler {
    bool onFrame(const framed::Frame&, ByteQueue&) override { return false; }
  } handler;
  const auto [client, server] = loopbackConnection();
  OsSocket tcp(server.get());
  Budget budget;
  Stack stack(budget);
  framed::Context context{tcp, stack};
  std::list<framed::Path> paths;
  framed::Receiver receiver(context, paths, handler);
  const std::vector<std::byte> bytes(64 << 10);
  for (size_t offered = 0; offered < 2 * framed::Receiver::kMostHeld; offered += bytes.size()) {
    send(client.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    REQUIRE(!receiver.holdUntilMark());
  }
  CHECK(receiver.held().size() >= framed::Receiver::kMostHeld / 2);
  CHECK(receiver.held().size() <= framed::Receiver::kMostHeld + bytes.size());
}

}  // namespace
}  // namespace sdp::sockets
