#pragma once

#include <doctest/doctest.h>
#include <poll.h>

#include "fabric/os/descriptor.h"
#include "fabric/os/socket_address.h"

namespace sdp::contract {

// How long a test waits for anything before it fails.
inline constexpr int kPatienceMs = 15000;

// A server's own TCP port, on loopback.
class TcpServer {
 public:
  TcpServer() {
    REQUIRE(bindTo(socket_.get(), Address::loopback(Family::kIpv4)));
    REQUIRE(listen(socket_.get(), SOMAXCONN) == 0);
  }

  Address address() const { return *nameOf(socket_.get()); }

  Descriptor accept() {
    pollfd watched{socket_.get(), POLLIN, 0};
    REQUIRE(poll(&watched, 1, kPatienceMs) == 1);
    return Descriptor(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  }

 private:
  Descriptor socket_{openTcpSocket(Family::kIpv4)};
};

}  // namespace sdp::contract
