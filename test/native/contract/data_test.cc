// How every fabric moves messages, and ends.
#include <cerrno>

#include "contract/rig.h"
#include "fabric/os/socket_address.h"

namespace sdp::contract {
namespace {

// Either end may be the one that notices; the other hears when that one goes.
void expectBroken(Rig& rig) {
  rig.until([&] { return rig.client.closed || rig.server.closed; });
  (rig.client.closed ? rig.client : rig.server).pair.reset();
  rig.until([&] { return rig.client.closed && rig.server.closed; });
  for (const End* end : {&rig.client, &rig.server}) {
    CHECK((end->closed->cause == Cause::kBroken || end->closed->cause == Cause::kProtocol));
  }
}

void forceSend(End& end, uint32_t length) {
  if (!end.pair->beginSend(std::min(length, 64U), length).empty()) end.pair->commitSend();
  end.pair->flush();
}

void expectReadFails(Rig& rig, End& end, uint32_t length, RemoteRange from) {
  end.reads.clear();
  end.read(length, from);
  rig.until([&] { return end.closed || !end.reads.empty(); });
  CHECK(end.reads.empty());
}

// Another of this host's RDMA addresses, which passes for another host.
Address otherHost(const Rig& rig) {
  if (rig.kind != Kind::kVerbs) return rig.dialOptions.peer;
  std::vector<verbs::DeviceInfo> devices;
  REQUIRE_FALSE(verbs::listDevices(devices));
  for (const auto& device : devices) {
    for (const auto& port : device.ports) {
      for (const std::string& text : port.addresses) {
        const auto address = parseAddress(text, rig.dialOptions.peer.port);
        if (!text.starts_with("fe80:") && address != rig.dialOptions.peer) return *address;
      }
    }
  }
  FAIL("the device needs a second address");
  return {};
}

}  // namespace

CONTRACT("messages of all sizes arrive whole and in order, both ways at once") {
  rig.connect(0);
  std::vector<std::string> sent;
  for (uint32_t round = 0; round < 5; round++) {
    for (End* end : {&rig.client, &rig.server}) end->post(kMaxPostedReceives, 2064);
    for (uint32_t i = 0; i < kMaxPostedReceives; i++) {
      sent.push_back(pattern(round % 2 == 0 ? 190 + i : 2064 - 32 * i, round + i));
      for (End* end : {&rig.client, &rig.server}) rig.send(*end, sent.back());
    }
    for (End* end : {&rig.client, &rig.server}) end->pair->flush();
    rig.until([&] { return rig.client.messages.size() + rig.server.messages.size() == 2 * sent.size(); });
  }
  CHECK(rig.client.messages == sent);
  CHECK(rig.server.messages == sent);
}

CONTRACT("buffers of different sizes fill in the order posted") {
  rig.connect(0);
  std::vector<std::string> sent;
  for (const uint32_t size : {65552U, 16U, kMaxBufferSize, 2064U}) {
    rig.server.post(1, size);
    sent.push_back(pattern(size, size));
  }
  for (const auto& message : sent) rig.send(rig.client, message);
  rig.client.pair->flush();
  rig.until([&] { return rig.server.messages.size() == sent.size(); });
  CHECK(rig.server.messages == sent);
}

CONTRACT("an armed fabric wakes for each message") {
  rig.connect();
  for (size_t i = 1; i <= 7; i++) {
    rig.until([&] { return rig.listening->arm(); });
    rig.send(rig.client, "ping");
    rig.drain(rig.client);
    rig.until([&] { return rig.server.messages.size() == i; });
  }
  CHECK_FALSE(rig.server.closed);
}

CONTRACT("all that was drained arrives before the close, and later calls are harmless") {
  rig.connect(kMaxPostedReceives);
  for (uint32_t i = 0; i < 37; i++) rig.send(rig.client, pattern(16, i));
  rig.drain(rig.client);
  rig.client.pair.reset();
  rig.until([&] { return rig.server.closed.has_value(); });
  CHECK(rig.server.messages.size() == 37);
  CHECK(rig.server.closed->cause == Cause::kBroken);
  CHECK(rig.server.closed->error == ECONNRESET);

  forceSend(rig.server, 16);
  if (RdmaOperations* rdma = rig.server.pair->rdma()) {
    rdma->probe();
    rdma->revoke();
  }
  rig.until([&] { return rig.listening->arm(); });
}

CONTRACT("a send with no posted receive is fatal") {
  rig.connect(0);
  forceSend(rig.client, 16);
  expectBroken(rig);
  CHECK(rig.server.messages.empty());
}

CONTRACT("a send longer than the posted buffer is fatal") {
  rig.connect(1, 100);
  forceSend(rig.client, 101);
  expectBroken(rig);
  CHECK(rig.server.messages.empty());
}

ADDRESS_CONTRACT("a live peer never notices a probe") {
  rig.connect(1);
  for (int i = 0; i < 200; i++) rig.client.pair->rdma()->probe();
  rig.send(rig.client, "after");
  rig.drain(rig.client);
  rig.until([&] { return !rig.server.messages.empty(); });
  CHECK(rig.server.messages == std::vector<std::string>{"after"});
}

ADDRESS_CONTRACT("only a fabric with a read depth exposes memory") {
  rig.connect();
  const std::string data = pattern(5000);
  const bool reads = !rig.iwarp;
  CHECK((rig.server.pair->rdma()->tuning().initiatorDepth > 0) == reads);
  CHECK(rig.client.pair->rdma()->expose(bytesOf(data)).has_value() == reads);
  rig.client.pair->rdma()->revoke();
  rig.send(rig.client, "unharmed");
  rig.drain(rig.client);
  CHECK_FALSE(rig.client.closed);
}

READ_CONTRACT("reads fetch an exposed range in order, advert after advert") {
  rig.connect();
  const uint32_t depth =
      std::min<uint32_t>(rig.server.pair->rdma()->tuning().initiatorDepth, kMaxReadsInFlight);
  for (uint32_t round = 0; round < 3; round++) {
    const std::string data = pattern(3 + depth * 5000, round);
    const RemoteRange range = rig.advertise(bytesOf(data).subspan(3));
    rig.server.reads.clear();
    for (uint64_t i = 0; i < depth; i++) rig.server.read(5000, {range.address + i * 5000, range.key});
    rig.until([&] { return rig.server.reads.size() == depth; });
    for (size_t i = 0; i < depth; i++) CHECK(rig.server.reads[i] == data.substr(3 + i * 5000, 5000));
    rig.client.pair->rdma()->revoke();
  }
}

READ_CONTRACT("nothing but the exposed bytes can be read, and only by that peer until revoked") {
  const std::string data = pattern(3000);
  rig.connect();
  const RemoteRange range = rig.advertise(bytesOf(data).subspan(1000, 1000));
  const auto trueAddress = reinterpret_cast<uintptr_t>(&data[1000]);
  CHECK(range.address != trueAddress);
  SUBCASE("the true address") { expectReadFails(rig, rig.server, 1000, {trueAddress, range.key}); }
  SUBCASE("a byte before") { expectReadFails(rig, rig.server, 1, {range.address - 1, range.key}); }
  SUBCASE("a byte after") { expectReadFails(rig, rig.server, 1001, range); }
  SUBCASE("a stale key") {
    rig.client.pair->rdma()->revoke();
    expectReadFails(rig, rig.server, 1000, range);
  }
  SUBCASE("another connection") {
    End client;
    End server;
    rig.connect(client, server);
    // Without memory windows the key is good for that whole host, but the address is a secret.
    const bool byHost = adapterIs({"irdma", "bnxt_re", "cxgb4", "erdma", "mana", "hfi1"});
    expectReadFails(rig, server, 1000, {byHost ? trueAddress : range.address, range.key});
  }
  SUBCASE("another host") {
    End client;
    End server;
    rig.incoming.listener.reset();
    rig.listenOptions.local = rig.dialOptions.peer = otherHost(rig);
    rig.connect(client, server);
    expectReadFails(rig, server, 1000, range);
  }
  rig.client.pair.reset();
}

}  // namespace sdp::contract
