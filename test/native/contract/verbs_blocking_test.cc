// Holds up each call that can wait for a peer or a daemon, on a real device.
#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/library.h"

#include <poll.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <type_traits>

#include "contract/rig.h"

namespace sdp::contract {
namespace {

// Holds up the next such call until release(). If that is made on the fabric's thread, it is not held.
template <auto kCall>
class Gate {
 public:
  Gate() {
    reached = passed = released = false;
    loop = std::this_thread::get_id();
    real = verbs::lib.*kCall;
    verbs::lib.*kCall = [](auto... arguments) {
      if (std::this_thread::get_id() == loop || reached.exchange(true)) return real(arguments...);
      released.wait(false);
      const int result = real(arguments...);
      passed = true;
      return result;
    };
  }
  ~Gate() {
    release();
    verbs::lib.*kCall = real;
  }

  static bool holds() { return soon(reached); }
  static bool release() {
    released = true;
    released.notify_all();
    return !reached || soon(passed);
  }

 private:
  static bool soon(const std::atomic<bool>& flag) {
    for (int i = 0; i < 1500 && !flag; i++) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return flag;
  }

  static inline std::remove_reference_t<decltype(verbs::lib.*kCall)> real;
  static inline std::thread::id loop;
  static inline std::atomic<bool> reached;
  static inline std::atomic<bool> released;
  static inline std::atomic<bool> passed;
};

void expectOthersToConnect(Rig& rig) {
  End client;
  End server;
  rig.connect(client, server);
  rig.send(client, "meanwhile");
  client.pair->flush();
  rig.until([&] { return !server.messages.empty(); });
}

}  // namespace

VERBS_CASE("a dial that is stuck finding its route holds up no other") {
  const Gate<&verbs::Library::resolveRoute> gate;
  rig.client.pair = rig.dialling->dial(rig.dialOptions, rig.client).value;
  pollfd news{rig.dialling->descriptor(), POLLIN, 0};
  REQUIRE(poll(&news, 1, 15000) == 1);
  rig.dialling->onReadable();
  REQUIRE(gate.holds());
  expectOthersToConnect(rig);
  CHECK_FALSE(rig.client.routed);
  gate.release();
  rig.until([&] { return rig.client.routed; });
}

VERBS_CASE("a dial that is stuck connecting holds up no other, and can be given up") {
  const Gate<&verbs::Library::connect> gate;
  Address nowhere = rig.dialOptions.peer;
  nowhere.port++;
  rig.dial(rig.client, nowhere);
  rig.client.post(1, 64);
  rig.client.pair->connect(bytesOf("hello"));
  REQUIRE(gate.holds());
  rig.client.pair.reset();
  expectOthersToConnect(rig);
  gate.release();
  rig.until([&] { return rig.counters.queuePairs == 0; });
  CHECK_FALSE(rig.client.closed);
}

VERBS_CASE("an accept that is stuck holds up no other") {
  const Gate<&verbs::Library::accept> gate;
  rig.listen();
  rig.dial(rig.client, rig.dialOptions.peer);
  rig.client.pair->connect(bytesOf("hello"));
  rig.takeRequest(rig.server);
  REQUIRE_FALSE(rig.server.pair->open(rig.server, rig.listenOptions.tuning));
  rig.server.pair->accept(bytesOf("welcome"));
  REQUIRE(gate.holds());
  expectOthersToConnect(rig);
  CHECK_FALSE(rig.client.reply);
  gate.release();
  rig.until([&] { return rig.client.reply && rig.server.reply; });
}

VERBS_CASE("an id that is slow to go holds up no other connection") {
  rig.connect();
  const Gate<&verbs::Library::destroyId> gate;
  rig.client.pair.reset();
  REQUIRE(gate.holds());
  expectOthersToConnect(rig);
  CHECK(gate.release());
  rig.until([&] { return rig.server.closed.has_value(); });
}

}  // namespace sdp::contract
#endif
