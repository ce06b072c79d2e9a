// How a standby link that is up carries its queue pairs, and how it ends.
#include <cerrno>

#include "contract/tcp_raw_peer.h"
#include "fabric/tcp/kept_sends.h"

namespace sdp::contract {

TCP_CASE("a link's server can dial too, while the client does") {
  Incoming atClient;
  atClient.listener = rig.dialling->listenForResume(atClient).value;
  End dialler;
  dialler.pair =
      rig.listening->dial({.peer = rig.dialOptions.local, .local = rig.dialOptions.peer}, dialler).value;
  REQUIRE(dialler.pair);
  rig.until([&] { return dialler.routed; });
  dialler.pair->connect(bytesOf("from the server"));
  rig.connect();
  rig.until([&] { return !atClient.requests.empty(); });
  CHECK(atClient.requests[0].second == "from the server");
  CHECK_FALSE(dialler.closed);
}

TCP_CASE("a destroyed link ends in good order, even with input unread") {
  rig.connect();
  for (End* end : {&rig.client, &rig.server}) {
    rig.send(*end, "unread");
    end->pair->flush();
  }
  LinkEnd* destroyed = &rig.clientLink;
  LinkEnd* other = &rig.serverLink;
  SUBCASE("by the client") {}
  SUBCASE("by the server") { std::swap(destroyed, other); }
  destroyed->link.reset();
  rig.until([&] { return other->isOver() && rig.client.closed && rig.server.closed; });
  CHECK(other->state == LinkState::kEnded);
  CHECK(rig.client.messages.size() + rig.server.messages.size() == 1);
  for (const End* end : {&rig.client, &rig.server}) {
    CHECK(end->closed->error == ECONNRESET);
    CHECK(end->keptSends() == std::vector<std::string>{"unread"});
  }
  CHECK(rig.refusal(rig.dialOptions.peer).cause == Cause::kNoRoute);
}

TCP_CASE("writing to a link that the peer has closed doesn't make that a reset") {
  rig.connect();
  rig.clientLink.link.reset();
  for (int i = 0; i < 3; i++) {
    rig.send(rig.server, "too late");
    rig.server.pair->flush();
  }
  rig.until([&] { return rig.serverLink.isOver() && rig.server.closed; });
  CHECK(rig.serverLink.state == LinkState::kEnded);
  CHECK(rig.server.keptSends().size() == 3);
}

TCP_CASE("a FIN ends a link and an RST resets it, after the whole messages that came before") {
  raw::Client client(rig);
  client.bringUp();
  client.establish(2, rig.server);
  client.write(raw::frame(raw::kMessage, 2, "whole") + raw::header(raw::kMessage, 100, 2) + "cut short");
  LinkState expected = LinkState::kReset;
  SUBCASE("FIN") {
    client.shutDown();
    expected = LinkState::kEnded;
  }
  SUBCASE("RST") { client.reset(); }
  SUBCASE("RST, which a write finds first") {
    client.reset();
    rig.server.pair->probe();
  }
  rig.until([&] { return client.server.isOver() && rig.server.closed; });
  CHECK(client.server.state == expected);
  CHECK(rig.server.messages == std::vector<std::string>{"whole"});
  CHECK(rig.server.closed->error == ECONNRESET);
}

TCP_CASE("a send is kept until an acknowledgement or a close counts it") {
  raw::Client client(rig);
  client.bringUp();
  client.establish(2, rig.server);
  std::string frames;
  for (const char* message : {"one", "two", "three"}) {
    rig.send(rig.server, message);
    frames += raw::frame(raw::kMessage, 2, message);
  }
  rig.server.pair->flush();
  CHECK(client.read(frames.size()) == frames);
  client.write(raw::header(raw::kAcknowledge, 1, 2) + raw::header(raw::kClose, 2, 2));
  rig.until([&] { return rig.server.closed.has_value(); });
  CHECK(rig.server.keptSends() == std::vector<std::string>{"three"});
  CHECK(client.server.state == LinkState::kUp);
}

TCP_CASE("a queue pair can go in the middle of a message, either way, and the link carries on") {
  raw::Client client(rig);
  client.bringUp();
  End other;
  client.establish(2, rig.server, 1, kMaxBufferSize);
  client.establish(4, other);
  const std::string large = pattern(kMaxBufferSize);
  const std::string message = raw::frame(raw::kMessage, 2, large);
  client.writeInPieces(message.substr(0, 50000), 25000);
  rig.send(rig.server, large);
  rig.server.pair->flush();
  rig.server.pair.reset();

  client.write(message.substr(50000) + raw::frame(raw::kMessage, 4, "after"));
  const std::string expected =
      message + raw::header(raw::kClose, 0, 2) + raw::header(raw::kAcknowledge, 1, 4);
  CHECK((client.read(expected.size()) == expected));
  CHECK(other.messages == std::vector<std::string>{"after"});
}

TCP_CASE("a peer that doesn't read makes sends wait") {
  raw::Client client(rig);
  client.bringUp();
  client.establish(2, rig.server);
  constexpr uint32_t kSize = 65536;
  constexpr uint32_t kRoom = tcp::KeptSends::kMaxBytes / (kSize + tcp::FrameHeader::kSize);
  std::string frames;
  for (uint32_t i = 0; i < kRoom; i++) {
    rig.send(rig.server, pattern(kSize, i));
    frames += raw::frame(raw::kMessage, 2, pattern(kSize, i));
  }
  CHECK(rig.server.pair->beginSend(64, kSize).empty());
  rig.listening->trim();
  CHECK(rig.listening->needsTrim());

  CHECK((client.read(frames.size()) == frames));
  client.write(raw::header(raw::kAcknowledge, kRoom, 2));
  rig.until([&] { return rig.server.progressed; });
  CHECK(rig.server.pair->drained());
  rig.listening->trim();
  CHECK_FALSE(rig.listening->needsTrim());
}

}  // namespace sdp::contract
