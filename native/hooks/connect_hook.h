#pragma once

#include "hooks/tracked_socket.h"

namespace sdp::hooks {

// An offer that is made with the connection. libuv makes a socket and connects it in one call, so lib/ asks
// for that beforehand.
struct ExpectedConnect {
  Tracking tracking;
  sockets::Route route{};
  bool needsSdp = false;

  // Set by the hook.
  sockets::Stream::Start start{{Cause::kNotHooked, ENOTSUP, "the connect did not reach the hooks"}};
};

// This thread's next connect(2) makes an offer, and records there how that went. Null takes that back.
void expectConnect(ExpectedConnect* expected);
// As connect(2).
int connectWithOffer(int fd, const sockaddr* address, socklen_t size, ExpectedConnect& expected);

}  // namespace sdp::hooks
