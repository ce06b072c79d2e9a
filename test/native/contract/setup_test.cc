// How every fabric makes and refuses connections.
#include <sys/socket.h>

#include <cerrno>

#include "contract/rig.h"
#include "fabric/os/client_ports.h"
#include "fabric/os/socket_address.h"

namespace sdp::contract {

CONTRACT("private data of the largest size crosses both ways") {
  const std::string request = pattern(kMaxRequestData, 1);
  const std::string reply = pattern(kMaxReplyData, 2);
  rig.listen();
  rig.dial(rig.client, rig.dialOptions.peer);
  rig.client.pair->connect(bytesOf(request));
  rig.takeRequest(rig.server);
  REQUIRE_FALSE(rig.server.pair->open(rig.server, rig.listenOptions.tuning));
  rig.server.pair->accept(bytesOf(reply));
  rig.until([&] { return rig.client.reply && rig.server.reply; });
  CHECK(rig.server.request == request);
  CHECK(*rig.client.reply == reply);
  CHECK(rig.server.reply->empty());
}

ADDRESS_CONTRACT("each end's own address is what the other sees, and no two diallers share one") {
  End client;
  End server;
  rig.connect();
  rig.connect(client, server);
  CHECK(client.pair->peerAddress() == rig.dialOptions.peer);
  CHECK(server.pair->localAddress() == rig.dialOptions.peer);
  CHECK(server.pair->peerAddress() == client.pair->localAddress());
  CHECK(client.pair->localAddress().port != 0);
  CHECK(client.pair->localAddress() != rig.client.pair->localAddress());
}

// 0, or the errno with which TCP is refused the address.
static int bindTcp(const Address& address) {
  const sockaddr_storage storage = toSockaddr(address);
  const Descriptor tcp(socket(storage.ss_family, SOCK_STREAM, 0));
  return bind(tcp.get(), reinterpret_cast<const sockaddr*>(&storage), sizeof storage) == 0 ? 0 : errno;
}

VERBS_CASE("TCP can't have a dialler's port until a while after its connection has closed") {
  rig.connect();
  const Address dialler = rig.server.pair->peerAddress();
  CHECK(bindTcp(dialler) == EADDRINUSE);
  // There the port is TCP's own, and so is the wait.
  if (rig.iwarp) return;
  rig.client.pair.reset();
  rig.until([&] { return rig.server.closed.has_value(); });
  rig.server.pair.reset();
  rig.dialling->poll();
  rig.dialling->trim();
  CHECK(bindTcp(dialler) == EADDRINUSE);
  REQUIRE(rig.dialling->needsTrim());
  rig.dialling->trim();
  CHECK(bindTcp(dialler) == 0);
}

VERBS_CASE("a dialler can't name the port of a connection to the same server") {
  rig.listen();
  rig.dialOptions.local = rig.dialOptions.peer;
  rig.dialOptions.local.port++;
  Descriptor other;
  REQUIRE_FALSE(claimAddressPair(rig.dialOptions.local, rig.dialOptions.peer, other));
  CHECK(rig.refusal(rig.dialOptions.peer).error == EADDRNOTAVAIL);
  other = {};
  rig.connect();
  CHECK(claimAddressPair(rig.dialOptions.local, rig.dialOptions.peer, other).error == EADDRNOTAVAIL);
}

CONTRACT("a reject tells the dialler only the causes that it can act on") {
  rig.listen();
  for (const bool opened : {false, true}) {
    for (const Cause cause : {Cause::kBusy, Cause::kMemoryLimit, Cause::kLockedMemory, Cause::kProtocol}) {
      End client;
      End server;
      rig.dial(client, rig.dialOptions.peer);
      client.pair->connect(bytesOf("hello"));
      rig.takeRequest(server);
      if (opened) REQUIRE_FALSE(server.pair->open(server, rig.listenOptions.tuning));
      server.pair->reject(cause);
      server.pair.reset();
      rig.until([&] { return client.closed.has_value(); });
      CHECK(client.closed->cause == (cause == Cause::kProtocol ? Cause::kNoListener : cause));
      CHECK_FALSE(client.reply);
    }
  }
}

ADDRESS_CONTRACT("a port with no listener refuses") {
  const Failure failure = rig.refusal(rig.dialOptions.peer);
  CHECK(failure.cause == Cause::kNoListener);
  CHECK(failure.error == ECONNREFUSED);
}

ADDRESS_CONTRACT("a second listener on an address clashes") {
  rig.listen();
  const Failure failure = rig.listening->listen(rig.listenOptions, rig.incoming).failure;
  CHECK(failure.cause == Cause::kSystem);
  CHECK(failure.error == EADDRINUSE);
}

ADDRESS_CONTRACT("a closed listener refuses, and its connections live on") {
  rig.connect();
  rig.incoming.listener.reset();
  // A dialler that still knows the old listener may first be told to try again.
  Failure failure = rig.refusal(rig.dialOptions.peer);
  if (failure.cause == Cause::kStaleRequest) failure = rig.refusal(rig.dialOptions.peer);
  CHECK(failure.cause == Cause::kNoListener);
  rig.send(rig.client, "still here");
  rig.client.pair->flush();
  rig.until([&] { return !rig.server.messages.empty(); });
  CHECK(rig.server.messages[0] == "still here");
}

CONTRACT("a request whose dialler has gone never becomes a connection") {
  rig.listen();
  rig.dial(rig.client, rig.dialOptions.peer);
  rig.client.pair->connect(bytesOf("hello"));
  rig.takeRequest(rig.server);
  rig.client.pair.reset();
  if (rig.server.pair->open(rig.server, rig.listenOptions.tuning)) return;
  rig.server.post(1, 64);
  rig.server.pair->accept(bytesOf("welcome"));
  rig.until([&] { return rig.server.closed.has_value(); });
  CHECK(rig.server.messages.empty());
}

}  // namespace sdp::contract
