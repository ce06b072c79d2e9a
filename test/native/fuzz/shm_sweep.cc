// Fails the Nth system call of a conversation on shm, for every N: once, and then from there on.
#include <poll.h>

#include <map>
#include <string>

#include "fuzz/shm_scene.h"
#include "fuzz/system_calls.h"

using namespace sdp;
using namespace sdp::testing;

namespace {

constexpr uint64_t kBytes = 300'000;

// Hides a fabric's events from when it is armed until its descriptor says so, as a sleeping loop would.
class Sleeper final : public Fabric {
 public:
  explicit Sleeper(Fabric& fabric) : fabric_(fabric) {}

  Opened<QueuePair> dial(const DialOptions& options, QueuePairEvents& events) override {
    asleep_ = false;
    return fabric_.dial(options, events);
  }
  Opened<Listener> listen(const ListenOptions& options, ListenerEvents& events) override {
    return fabric_.listen(options, events);
  }
  bool poll() override {
    asleep_ = asleep_ && !stack->ready() && stack->deadline() > *now;
    return !asleep_ && fabric_.poll();
  }
  bool arm() override { return asleep_ = !readable() && fabric_.arm(); }
  int descriptor() const override { return fabric_.descriptor(); }
  void onReadable() override {
    asleep_ = asleep_ && !readable();
    fabric_.onReadable();
  }
  bool needsTrim() const override { return fabric_.needsTrim(); }
  void trim() override { fabric_.trim(); }

  void wakeUp() { asleep_ = false; }

  const Stack* stack = nullptr;  // whose work also wakes it
  const Time* now = nullptr;

 private:
  bool readable() const {
    pollfd watched{descriptor(), POLLIN, 0};
    return ::poll(&watched, 1, 0) != 0;
  }

  Fabric& fabric_;
  bool asleep_ = false;
};

bool isClear(const Failure& failure) {
  // Nobody lied, and nobody is another user.
  return failure && failure.error > 0 && failure.cause != Cause::kProtocol &&
         failure.cause != Cause::kOtherUser;
}

// Whether every byte crossed. If not, each program has been told why.
bool converse(Loops& loops, Sleeper& clientFabric, Sleeper& serverFabric) {
  const auto wait = [&] {
    for (int second = 0; second < 10; second++) {
      loops.pass(std::chrono::seconds(1));
      require(clientFabric.arm() && serverFabric.arm(), "neither loop spins");
      clientFabric.trim();
      serverFabric.trim();
    }
  };
  const size_t acceptedBefore = loops.server.programs.size();
  Program& client = loops.dial({.retries = 1});
  wait();
  if (client.connection == nullptr) {
    require(client.dialFailure && isClear(*client.dialFailure), "a dial that fails says why");
    return false;
  }
  std::vector<Program*> programs{&client};
  if (loops.server.programs.size() > acceptedBefore) programs.push_back(&loops.server.programs.back());
  for (Program* program : programs) {
    (program == &client ? clientFabric : serverFabric).wakeUp();
    program->write(kBytes);
    program->end();
    wait();
    require(programs.back()->read > 0 || programs.back()->closed(), "a sleeping peer is woken");
  }
  bool whole = programs.size() == 2;
  for (Program* program : programs) {
    require(program->closed() && !program->corrupt, "a connection ends, and what it carried is right");
    const bool ended = program->connection->peerEnded();
    require(ended ? program->read == kBytes : isClear(program->connection->failure()), "no silent loss");
    whole = whole && ended;
    program->close();
  }
  clientFabric.wakeUp();
  serverFabric.wakeUp();
  return whole;
}

bool run() {
  const Opened<Fabric> client = shm::openFabric();
  const Opened<Fabric> server = shm::openFabric();
  require((client.value || isClear(client.failure)) && (server.value || isClear(server.failure)), "open");
  if (!client.value || !server.value) return false;
  Sleeper clientFabric(*client.value);
  Sleeper serverFabric(*server.value);
  Loops loops(clientFabric, serverFabric, ownAddress());
  clientFabric.stack = &loops.clientStack;
  serverFabric.stack = &loops.serverStack;
  serverFabric.now = clientFabric.now = &loops.now;
  if (const Failure failure = loops.listen()) {
    require(isClear(failure), "a listen that fails says why");
    return false;
  }
  const bool whole = converse(loops, clientFabric, serverFabric);
  systemCalls.failThrough = 0;
  require(converse(loops, clientFabric, serverFabric), "the next connection works once the fault is over");
  loops.finish();
  require(loops.holdsNothing(), "all memory and slots come back");
  return whole;
}

}  // namespace

int main() {
  require(run(), "the conversation works with no fault");
  const uint64_t calls = systemCalls.calls;
  std::map<std::string, int> failed;
  int runs = 0;
  for (uint64_t call = 1; call <= calls; call++) {
    for (const uint64_t through : {call, UINT64_MAX}) {
      systemCalls = {};
      systemCalls.failFrom = call;
      systemCalls.failThrough = through;
      run();
      require(systemCalls.holdsNothing(), "every descriptor and mapping comes back");
      if (systemCalls.firstFailed == nullptr) continue;
      failed[systemCalls.firstFailed]++;
      runs++;
    }
  }
  require(failed.size() == 15, "every wrapped call has been made to fail");
  std::printf("shm sweep: %d runs, each with a failed system call, all clean\n", runs);
}
