// How a standby link's connection gets from whoever accepted it to the fabric that expects it.
#include <cerrno>
#include <thread>

#include "contract/tcp_raw_peer.h"
#include "fabric/os/unix_socket.h"
#include "fabric/tcp/hand_over.h"
#include "fabric/tcp/tcp.h"

namespace sdp::contract {

TCP_CASE("a link that another thread accepts reaches the fabric that expects it") {
  LinkEnd client;
  LinkEnd server;
  rig.reserveLink(client, rig.tcpServer->address());
  rig.expectLink(server, client.link->localAddress());
  client.link->connect();
  bool claimed = false;
  std::jthread worker([&claimed, accepted = rig.tcpServer->accept()] {
    claimed = tcp::openFabric().value->claim(accepted.get());
  });
  rig.until([&] { return client.isUpOrOver() && server.isUpOrOver(); });
  worker.join();
  CHECK(claimed);

  rig.dialOptions.local = client.link->localAddress();
  rig.connect();
  CHECK(rig.server.pair->peerAddress() == client.link->localAddress());
}

TCP_CASE("a connection that nobody expects is left to the program, untouched") {
  raw::Client client(rig);
  raw::Socket accepted(rig, client.connect());
  CHECK_FALSE(rig.serverFabric().claim(accepted.get()));
  accepted.write("from the program");
  accepted.shutDown();
  CHECK(client.readToEnd() == "from the program");
}

TCP_CASE("a client that speaks first is the program's, and the link is still expected") {
  raw::Client talker(rig);
  raw::Client client(rig, talker.address());
  rig.expectLink(client.server, client.address());
  raw::Socket accepted(rig, talker.connect());
  talker.write("GET /");
  REQUIRE(accepted.read(1) == "G");
  CHECK_FALSE(rig.serverFabric().claim(accepted.get()));
  CHECK(accepted.read(4) == "ET /");
  talker.reset();
  accepted.readToEnd();

  CHECK(rig.serverFabric().claim(client.connect().get()));
  CHECK(client.read(raw::kMagic.size()) == raw::kMagic);
}

TCP_CASE("a link takes one connection, and the next from that port is the program's") {
  raw::Client first(rig);
  raw::Client second(rig, first.address());
  first.bringUp();
  first.reset();
  rig.until([&] { return first.server.isOver(); });
  CHECK_FALSE(rig.serverFabric().claim(second.connect().get()));
}

TCP_CASE("a link takes no descriptor but its own connection") {
  raw::Client client(rig);
  rig.expectLink(client.server, client.address());
  raw::Client other(rig);
  const Descriptor otherConnection = other.connect();
  const Descriptor unixSocket = openUnixSocket();
  const std::vector<std::vector<int>> wrong{{}, {unixSocket.get()}, {otherConnection.get()}};
  for (const std::vector<int>& descriptors : wrong) {
    const Descriptor sender = openUnixSocket();
    REQUIRE(connectTo(sender, tcp::handOverName(rig.tcpServer->address(), client.address())) == 0);
    REQUIRE_FALSE(sendMessage(sender, bytesOf("x"), descriptors));
  }
  CHECK(rig.serverFabric().claim(client.connect().get()));
  CHECK(client.read(raw::kMagic.size()) == raw::kMagic);
}

TCP_CASE("a connection that comes after its link was destroyed is closed, unseen by the program") {
  raw::Client client(rig);
  rig.expectLink(client.server, client.address());
  client.server.link.reset();
  CHECK(rig.serverFabric().claim(client.connect().get()));
  CHECK(client.readToEnd().empty());
}

TCP_CASE("a connection can be expected again once its link is destroyed, but not before") {
  raw::Client client(rig);
  LinkEnd first;
  rig.expectLink(first, client.address());
  const auto rival =
      rig.serverFabric().expect(rig.tcpServer->address(), client.address(), kLinkSecret, first);
  CHECK(rival.failure.error == EADDRINUSE);
  first.link.reset();
  client.bringUp();
}

}  // namespace sdp::contract
