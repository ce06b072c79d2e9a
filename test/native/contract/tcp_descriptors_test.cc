// The descriptors that standby links hold, and when they give them back.
#include <filesystem>

#include "contract/tcp_raw_peer.h"
#include "fabric/tcp/abandoned_reservations.h"

namespace sdp::contract {
namespace {

size_t countDescriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

bool canBind(const Address& address) {
  return bindTo(Descriptor(openTcpSocket(address.family)).get(), address);
}

}  // namespace

TCP_CASE("each end of a link holds one descriptor, and none once it is over") {
  const size_t before = countDescriptors();
  LinkEnd client;
  LinkEnd server;
  SUBCASE("closed") {
    rig.connectLink(client, server);
    rig.dialOptions.local = client.link->localAddress();
    rig.connect();
    CHECK(countDescriptors() == before + 2);
    client.link.reset();
    rig.until([&] { return server.isOver(); });
  }
  SUBCASE("refused") { rig.connectLink(client, server, Secret{}); }
  CHECK(countDescriptors() == before);
}

TEST_CASE("a destroyed fabric leaves no descriptor open" * doctest::test_suite("tcp")) {
  const size_t before = countDescriptors();
  {
    Rig rig(Kind::kTcp);
    rig.connect();
    LinkEnd client;
    LinkEnd server;
    rig.reserveLink(client, rig.tcpServer->address());
    rig.expectLink(server, client.link->localAddress());
  }
  CHECK(countDescriptors() == before);
}

TCP_CASE("links that never connected keep their ports, up to a limit") {
  constexpr size_t kLimit = tcp::AbandonedReservations::kMaxCount;
  const size_t before = countDescriptors();
  Address last;
  for (size_t i = 0; i < kLimit + 10; i++) {
    LinkEnd client;
    rig.reserveLink(client, rig.tcpServer->address());
    last = client.link->localAddress();
  }
  CHECK_FALSE(canBind(last));
  // One more is the timer.
  CHECK(countDescriptors() == before + kLimit + 1);
}

TEST_CASE("abandoned reservations expire, and their timer with them" * doctest::test_suite("tcp")) {
  tcp::Scheduler scheduler;
  tcp::AbandonedReservations abandoned(scheduler, std::chrono::milliseconds(1));
  const size_t before = countDescriptors();
  for (int i = 0; i < 3; i++) abandoned.keep(Descriptor(openTcpSocket(Family::kIpv4)));
  while (countDescriptors() > before) {
    pollfd watched{scheduler.poller.descriptor(), POLLIN, 0};
    REQUIRE(poll(&watched, 1, kPatienceMs) == 1);
    scheduler.poller.dispatch();
    scheduler.run();
  }
  CHECK(countDescriptors() == before);
}

}  // namespace sdp::contract
