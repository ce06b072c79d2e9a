// How every fabric makes and refuses connections.
#include <cerrno>

#include "contract/rig.h"

namespace sdp::contract {

CONTRACT("private data of the largest size crosses both ways") {
  const std::string request = pattern(kMaxRequestData, 1);
  const std::string reply = pattern(kMaxReplyData, 2);
  rig.listen();
  rig.dial(rig.client, rig.dialOptions.peer);
  rig.client.pair->connect(bytesOf(request));
  rig.takeRequest(rig.server);
  REQUIRE_FALSE(rig.server.pair->open(rig.server));
  rig.server.pair->accept(bytesOf(reply));
  rig.until([&] { return rig.client.reply && rig.server.reply; });
  CHECK(rig.server.request == request);
  CHECK(*rig.client.reply == reply);
  CHECK(rig.server.reply->empty());
}

CONTRACT("each end's own address is what the other sees, and no two diallers share one") {
  End client;
  End server;
  rig.connect();
  rig.connect(client, server);
  CHECK(client.pair->peerAddress() == rig.dialOptions.peer);
  CHECK(server.pair->localAddress() == rig.dialOptions.peer);
  CHECK(server.pair->peerAddress() == client.pair->localAddress());
  CHECK(client.pair->localAddress().port != 0);
  CHECK(client.pair->localAddress() != rig.client.pair->localAddress());
  if (rig.kind == Kind::kShm) CHECK(server.pair->peerAddress().isLoopback());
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
      if (opened) REQUIRE_FALSE(server.pair->open(server));
      server.pair->reject(cause);
      server.pair.reset();
      rig.until([&] { return client.closed.has_value(); });
      CHECK(client.closed->cause == (cause == Cause::kProtocol ? Cause::kNoListener : cause));
      CHECK_FALSE(client.reply);
    }
  }
}

CONTRACT("a port with no listener refuses") {
  const Failure failure = rig.refusal(rig.dialOptions.peer);
  CHECK(failure.cause == Cause::kNoListener);
  CHECK(failure.error == ECONNREFUSED);
}

CONTRACT("a second listener on an address clashes") {
  rig.listen();
  const Failure failure = rig.listening->listen(rig.listenOptions, rig.door).failure;
  CHECK(failure.cause == Cause::kSystem);
  CHECK(failure.error == EADDRINUSE);
}

CONTRACT("a closed listener refuses, and its connections live on") {
  rig.connect();
  rig.door.listener.reset();
  // A dialler that still knows the old listener may first be told to try again.
  Failure failure = rig.refusal(rig.dialOptions.peer);
  if (failure.cause == Cause::kBusy) failure = rig.refusal(rig.dialOptions.peer);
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
  if (rig.server.pair->open(rig.server)) return;
  rig.server.post(1, 64);
  rig.server.pair->accept(bytesOf("welcome"));
  rig.until([&] { return rig.server.closed.has_value(); });
  CHECK(rig.server.messages.empty());
}

}  // namespace sdp::contract
