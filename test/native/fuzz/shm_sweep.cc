// Fails the Nth system call of a link, for every N: once, and then from there on. The kernel's connection is
// always there to fall back on, so no such fault may cost a byte.
#include <set>
#include <string>

#include "fuzz/shm_scene.h"
#include "fuzz/system_calls.h"

using namespace sdp;
using namespace sdp::testing;
using namespace std::chrono_literals;

namespace {

// Joins, grows the link's memory, and leaves with bytes unread. Says whether any went through SDP.
bool converse(ShmScene& scene, std::array<Descriptor, 2> sockets) {
  const uint64_t sentBefore = scene.client.stack.counters().bytesSent;
  scene.connect(std::move(sockets));
  scene.settle();
  Talker& client = scene.client.talkers.back();
  Talker& server = scene.server.talkers.back();
  const auto send = [&](Talker& from, const Talker& to, uint64_t size) {
    from.toWrite = size;
    for (int waits = 0; waits < 100 && from.toWrite > 0; waits++) scene.pass(5ms);
    require(from.toWrite == 0 && (to.paused || to.read == from.written), "a sleeping peer is woken");
  };
  send(server, client, 10);
  send(client, server, 600'000);
  server.paused = true;
  send(client, server, 5000);
  if (server.stream) server.stream->leave();
  scene.settle();
  server.paused = false;
  for (Talker* talker : {&client, &server}) talker->shutDown();
  scene.settle();
  require(client.ended && client.read == 10 && server.ended && server.read == 605'000, "every byte arrives");
  require(!client.corrupt && !server.corrupt, "what is read was written");
  return scene.client.stack.counters().bytesSent > sentBefore;
}

// Returns how many calls could have failed.
uint64_t run(uint64_t failFrom, uint64_t failThrough) {
  ShmScene scene(openSocketPair(SOCK_SEQPACKET), {});
  std::array<Descriptor, 2> sockets = openSocketPair(SOCK_STREAM);
  systemCalls.calls = 0;
  systemCalls.failFrom = failFrom;
  systemCalls.failThrough = failThrough;
  require(converse(scene, std::move(sockets)) || failFrom != 0, "with no fault, the stream joins");
  const uint64_t calls = systemCalls.calls;
  systemCalls.failThrough = 0;

  auto [first, second] = openSocketPair(SOCK_SEQPACKET);
  scene.client.fabric.meet(std::move(first));
  scene.server.fabric.meet(std::move(second));
  require(converse(scene, openSocketPair(SOCK_STREAM)), "the next connection joins, once the fault is over");
  scene.finish();
  require(scene.holdsNothing(), "all memory comes back");
  return calls;
}

}  // namespace

int main() {
  const uint64_t calls = run(0, 0);
  std::set<std::string> failed;
  for (uint64_t call = 1; call <= calls; call++) {
    for (const uint64_t through : {call, UINT64_MAX}) {
      systemCalls = {};
      run(call, through);
      require(systemCalls.holdsNothing(), "every descriptor and mapping comes back");
      if (systemCalls.firstFailed != nullptr) failed.insert(systemCalls.firstFailed);
    }
  }
  require(failed.size() == 9, "every fallible call has been made to fail");
  std::printf("shm sweep: each of %ju system calls failed in turn, all clean\n", uintmax_t{calls});
}
