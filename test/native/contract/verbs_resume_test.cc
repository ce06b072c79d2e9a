// What only verbs does for a stream that moves to another queue pair.
#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/library.h"

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "contract/rig.h"
#include "fabric/os/descriptor.h"
#include "fabric/os/socket_address.h"

namespace sdp::contract {
namespace {

void requestResume(Rig& rig, const Address& peer) {
  rig.dial(rig.client, peer);
  REQUIRE_FALSE(rig.client.closed);
  rig.client.pair->connect(bytesOf(pattern(32)));
  rig.takeRequest(rig.server);
  CHECK(rig.server.request.substr(0, 32) == pattern(32));
}

bool tcpPortIsFree(uint16_t port) {
  const Descriptor socket(openTcpSocket(Family::kIpv4));
  return bindTo(socket.get(), {.port = port});
}

// While it lives, `filter` stands between the completion queues and the fabric.
class CompletionFilter {
 public:
  using Filter = std::function<int(ibv_cq*, int, ibv_wc*)>;

  explicit CompletionFilter(Filter filter) {
    current = std::move(filter);
    real = std::exchange(verbs::lib.pollCq,
                         [](ibv_cq* cq, int count, ibv_wc* into) { return current(cq, count, into); });
  }
  ~CompletionFilter() { verbs::lib.pollCq = real; }

  static inline decltype(verbs::lib.pollCq) real;

 private:
  static inline Filter current;
};

}  // namespace

IB_CASE("when retries run out, the sends before the unanswered one are no longer kept") {
  rig.dialOptions.tuning.ackTimeout = 14;
  rig.connectKeepingSends();
  for (const char* message : {"one", "two"}) rig.send(rig.client, message);
  rig.client.pair->flush();
  rig.until([&] { return rig.server.messages.size() == 2; });
  // The client doesn't hear of it, since its connection manager's events are not read.
  rig.server.pair->disconnect();
  for (const char* message : {"three", "four"}) rig.send(rig.client, message);
  rig.client.pair->flush();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(15);
  while (!rig.client.closed && std::chrono::steady_clock::now() < deadline) rig.dialling->poll();
  REQUIRE(rig.client.closed);
  CHECK(rig.client.closed->error == ETIMEDOUT);
  CHECK(rig.client.keptSends() == std::vector<std::string>{"three", "four"});
}

IB_CASE("a message whose completion comes late is raised before the close") {
  rig.connectKeepingSends();
  rig.send(rig.client, "acknowledged");
  rig.client.pair->flush();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(15);
  while (!rig.client.pair->drained() && std::chrono::steady_clock::now() < deadline) rig.dialling->poll();
  int emptyPolls = 1;
  const CompletionFilter late([&](ibv_cq* cq, int count, ibv_wc* into) {
    return emptyPolls-- > 0 ? 0 : CompletionFilter::real(cq, count, into);
  });
  rig.server.pair->disconnect();
  rig.listening->poll();
  rig.until([&] { return rig.server.closed.has_value(); });
  CHECK(rig.server.messages == std::vector<std::string>{"acknowledged"});
}

IB_CASE("a device that never flushes only delays the close") {
  rig.connectKeepingSends();
  rig.send(rig.client, "kept");
  const CompletionFilter dead([](ibv_cq*, int, ibv_wc*) { return 0; });
  rig.client.pair->disconnect();
  rig.until([&] { return rig.client.closed.has_value(); });
  CHECK(rig.client.keptSends() == std::vector<std::string>{"kept"});
}

IB_CASE("a dialler's port stays reserved for as long as its claim is held") {
  rig.connect();
  const uint16_t port = rig.client.pair->localAddress().port;
  std::shared_ptr<void> claim = rig.client.pair->takeAddressClaim();
  rig.client.pair.reset();
  for (int i = 0; i < 3; i++) rig.dialling->trim();
  CHECK_FALSE(tcpPortIsFree(port));
  claim.reset();
  for (int i = 0; i < 3; i++) rig.dialling->trim();
  CHECK(tcpPortIsFree(port));
}

IB_CASE("a listener for resuming has a port of its own, on the routable addresses") {
  rig.listenForResume();
  const Address address = rig.dialOptions.peer;
  const std::vector<Address> addresses = rig.incoming.listener->addresses();
  CHECK(std::ranges::count(addresses, address) == 1);
  CHECK(std::ranges::all_of(addresses, [](const Address& own) { return own.scope == 0; }));
  CHECK_FALSE(tcpPortIsFree(address.port));

  SUBCASE("it takes the tuning of the stream") {
    rig.dialOptions.tuning.initiatorDepth = 5;
    requestResume(rig, address);
    rig.listenOptions.tuning = {.ackTimeout = 17, .responderResources = 9, .initiatorDepth = 3};
    REQUIRE_FALSE(rig.server.pair->open(rig.server, rig.listenOptions.tuning));
    rig.server.pair->accept(bytesOf("welcome"));
    rig.until([&] { return rig.client.reply && rig.server.reply; });
    const Tuning tuning = rig.server.pair->rdma()->tuning();
    if (!adapterIs({"mana"})) CHECK(tuning.ackTimeout == 17);
    CHECK(tuning.responderResources == 5);
    CHECK(tuning.initiatorDepth == 3);
  }
  SUBCASE("it takes loopback requests") {
    requestResume(rig, *parseAddress("127.0.0.1", address.port));
    CHECK(rig.server.pair->peerAddress().isLoopback());
  }
  SUBCASE("once closed, it refuses and frees the port") {
    rig.incoming.listener.reset();
    CHECK(rig.refusal(address).cause == Cause::kNoListener);
    CHECK(tcpPortIsFree(address.port));
  }
}

}  // namespace sdp::contract
#endif
