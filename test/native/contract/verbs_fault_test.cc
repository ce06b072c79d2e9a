// Fails each library call in turn, on a real device.
#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/library.h"

#include <atomic>
#include <cerrno>
#include <type_traits>

#include "contract/rig.h"
#include "fabric/os/socket_address.h"

namespace sdp::contract {
namespace {

using verbs::Library;

std::atomic<int> callsUntilFault = 0;

// While it lives, the call fails when the count runs out: with null, or else with `kResult`.
template <auto kCall, int kResult>
class Fault {
 public:
  Fault() {
    real = verbs::lib.*kCall;
    verbs::lib.*kCall = [](auto... arguments) -> decltype(real(arguments...)) {
      if (--callsUntilFault != 0) return real(arguments...);
      errno = EIO;
      if constexpr (std::is_pointer_v<decltype(real(arguments...))>) {
        return nullptr;
      } else {
        return kResult;
      }
    };
  }
  ~Fault() { verbs::lib.*kCall = real; }

 private:
  static inline std::remove_reference_t<decltype(verbs::lib.*kCall)> real;
};

template <int kResult, auto... kCalls>
struct Faults : Fault<kCalls, kResult>... {};

bool postOne(End& end) {
  Buffer buffer;
  if (end.pair->allocate(2064, buffer)) return false;
  end.pair->postReceive(buffer);
  return true;
}

// Says whether a message got through. Each wait must end, one way or the other.
bool converse(Rig& rig) {
  End& client = rig.client;
  End& server = rig.server;
  static const std::string exposed = pattern(100);
  rig.incoming.listener = rig.listening->listen(rig.listenOptions, rig.incoming).value;
  if (!rig.incoming.listener) return false;
  rig.dial(client, rig.dialOptions.peer);
  if (client.closed || !postOne(client)) return false;
  client.pair->connect(bytesOf("hello"));
  rig.until([&] { return client.closed || !rig.incoming.requests.empty(); });
  if (client.closed) return false;
  rig.takeRequest(server);
  if (server.pair->open(server, rig.listenOptions.tuning) || !postOne(server)) return false;
  server.pair->accept(bytesOf("welcome"));
  rig.until([&] { return client.closed || server.closed || client.reply; });
  if (client.closed || server.closed) return false;
  client.pair->rdma()->expose(bytesOf(exposed));
  if (client.pair->beginSend(64, 2064).empty()) return false;
  client.pair->commitSend();
  client.pair->flush();
  rig.until([&] { return client.closed || server.closed || !server.messages.empty(); });
  return !server.messages.empty();
}

}  // namespace

VERBS_CASE("work refused with a negative result is a reset, or during set-up a positive error") {
  SUBCASE("a send") {
    rig.connect();
    const Fault<&Library::postSend, -EINVAL> fault;
    callsUntilFault = 1;
    rig.send(rig.client, "refused");
    rig.client.pair->flush();
    rig.until([&] { return rig.client.closed.has_value(); });
    CHECK(rig.client.closed->cause == Cause::kBroken);
    CHECK(rig.client.closed->error == ECONNRESET);
  }
  SUBCASE("the first receives") {
    rig.dial(rig.client, rig.dialOptions.peer);
    const Fault<&Library::postRecv, -EIO> fault;
    callsUntilFault = 1;
    rig.client.post(1, 64);
    rig.until([&] { return rig.client.closed.has_value(); });
    CHECK(rig.client.closed->error == EIO);
  }
}

IB_CASE("a Read that is called done before it is breaks the pair, and no later one is delivered") {
  rig.connect();
  const std::string data = pattern(10000);
  const RemoteRange range = rig.advertise(bytesOf(data));

  static const auto real = verbs::lib.postSend;
  verbs::lib.postSend = [](ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    request->sg_list->length = 4096;
    return real(qp, request, refused);
  };
  rig.server.read(5000, range);
  verbs::lib.postSend = real;
  rig.server.read(5000, {range.address + 5000, range.key});
  rig.until([&] { return rig.server.closed || !rig.server.reads.empty(); });
  REQUIRE(rig.server.reads.empty());
  CHECK(rig.server.closed->cause == Cause::kBroken);
}

// The port poses as an InfiniBand one with the LIDs 8 to 11. Each request gives its sender's LID for both
// ends.
IB_CASE("on InfiniBand, a loopback listener takes requests only from its own port's LIDs") {
  static const Library real = verbs::lib;
  static uint16_t senderLid = 0;
  struct Restore {
    ~Restore() {
      verbs::lib.queryPort = real.queryPort;
      verbs::lib.getCmEvent = real.getCmEvent;
    }
  } const restore;
  verbs::lib.queryPort = [](ibv_context* context, uint8_t number, ibv_port_attr* port) {
    const int error = real.queryPort(context, number, port);
    port->link_layer = IBV_LINK_LAYER_INFINIBAND;
    port->lid = 8;
    port->lmc = 2;
    return error;
  };
  verbs::lib.getCmEvent = [](rdma_event_channel* channel, rdma_cm_event** event) {
    const int result = real.getCmEvent(channel, event);
    if (result == 0 && (*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST)
      (*event)->id->route.path_rec->slid = (*event)->id->route.path_rec->dlid = htons(senderLid);
    return result;
  };
  rig.listenOptions.local = rig.dialOptions.peer = *parseAddress("127.0.0.1", rig.dialOptions.peer.port);
  rig.listen();
  senderLid = 12;
  CHECK(rig.refusal(rig.dialOptions.peer).cause == Cause::kNoListener);
  senderLid = 11;
  rig.connect();
  CHECK(rig.server.pair->peerAddress().isLoopback());
}

VERBS_CASE("a queue pair that the adapter has no room for is not blamed on the lock limit") {
  const auto real = verbs::lib.createQp;
  verbs::lib.createQp = [](auto...) {
    errno = ENOMEM;
    return -1;
  };
  rig.dial(rig.client, rig.dialOptions.peer);
  verbs::lib.createQp = real;
  REQUIRE(rig.client.closed);
  CHECK(rig.client.closed->cause == Cause::kSystem);
  CHECK(rig.client.closed->error == ENOMEM);
}

VERBS_CASE("whichever call fails, nothing hangs and nothing is kept") {
  const Faults<EIO, &Library::queryDevice, &Library::allocPd, &Library::regMr, &Library::createCompChannel,
               &Library::createCq, &Library::postSend, &Library::postRecv, &Library::reqNotifyCq,
               &Library::allocMw, &Library::regMrIova, &Library::queryQp, &Library::getDevices>
      verbsFaults;
  const Faults<-1, &Library::createId, &Library::setOption, &Library::bindAddr, &Library::resolveAddr,
               &Library::resolveRoute, &Library::createQp, &Library::listen, &Library::connect,
               &Library::accept, &Library::pollCq, &Library::getCqEvent, &Library::getCmEvent,
               &Library::notify>
      cmFaults;
  int failures = 0;
  callsUntilFault = 0;
  for (int nth = 1; callsUntilFault <= 0; nth++) {
    INFO("call ", nth);
    REQUIRE(nth < 400);
    Rig attempt(rig.kind);
    callsUntilFault = nth;
    const bool arrived = converse(attempt);
    CHECK((arrived || callsUntilFault <= 0));
    failures += arrived ? 0 : 1;
    attempt.client.pair.reset();
    attempt.server.pair.reset();
    attempt.until([&] { return attempt.counters.queuePairs == 0; });
    for (Fabric* fabric : {attempt.dialling.get(), attempt.listening.get()}) {
      fabric->trim();
      fabric->trim();
    }
    CHECK(attempt.counters.registeredBytes == 0);
  }
  CHECK(failures > 20);
}

}  // namespace sdp::contract
#endif
