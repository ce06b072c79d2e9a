#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA

#include <algorithm>

#include "fabric/os/system_failure.h"
#include "fabric/verbs/listener.h"
#include "fabric/verbs/pair.h"
#include "fabric/verbs/verbs.h"

namespace sdp::verbs {
namespace {

// Each may make a queue pair, which takes an adapter about a millisecond.
constexpr int kCmEventsPerTurn = 32;
// On a busy host, a shared port may lie so long between one owner and the next.
constexpr std::chrono::seconds kPortHandOverTime{3};

class VerbsFabric final : public Fabric {
 public:
  explicit VerbsFabric(Counters& counters) : state_{counters} {}
  // The calls on other threads use its ids. A process that exits never waits for this.
  ~VerbsFabric() override { state_.calls.finishAll(); }

  Failure open() {
    if (descriptor() < 0) return systemFailure("epoll_create1");
    if (Failure failure = openEventChannel(state_.channel)) return failure;
    if (Failure failure = state_.calls.open()) return failure;
    return cmEvents_.start(state_.channel->fd);
  }

  Opened<QueuePair> dial(const DialOptions& options, QueuePairEvents& events) override {
    auto pair = std::make_unique<Pair>(state_, options.tuning, events);
    if (Failure failure = pair->dial(options)) return {.failure = std::move(failure)};
    return {.value = std::move(pair)};
  }

  Opened<Listener> listen(const ListenOptions& options, ListenerEvents& events) override {
    return verbs::listen(state_, options, events);
  }

  Opened<Listener> listenForResume(ListenerEvents& events) override {
    return verbs::listenForResume(state_, events);
  }

  bool poll() override {
    bool any = false;
    // By index, because a handler may open a queue pair and so add a device.
    for (size_t i = 0; i < state_.devices.size(); i++) any |= state_.devices[i]->poll();
    if (state_.closing.empty()) return any;
    for (Pair* pair : std::exchange(state_.closing, {})) {
      if (pair->readyToClose()) {
        pair->raiseClosed();
      } else {
        state_.closing.push_back(pair);
      }
    }
    return true;
  }

  bool arm() override {
    // A removal waits for this process to let go, and the host may refuse its peers until then.
    closeDevices([](const auto& device) { return device->lost() && device->unused(); });
    return state_.closing.empty() && std::ranges::all_of(state_.devices, &Device::arm);
  }

  int descriptor() const override { return state_.poller.descriptor(); }

  void onReadable() override {
    state_.poller.dispatch();
    poll();
  }

  bool needsTrim() const override {
    return std::ranges::any_of(state_.devices, &Device::needsTrim) || state_.ports.needsTrim() ||
           !state_.redirectedAt.empty() || state_.calls.awaited() || !state_.nudgesLeft.empty();
  }

  void trim() override {
    state_.ports.trim();
    for (auto& [pair, left] : state_.nudgesLeft) {
      pair->nudge();
      left--;
    }
    std::erase_if(state_.nudgesLeft, [](const auto& entry) { return entry.second == 0; });
    const auto longAgo = std::chrono::steady_clock::now() - kPortHandOverTime;
    std::erase_if(state_.redirectedAt, [&](const auto& entry) { return entry.second < longAgo; });
    closeDevices([](const auto& device) { return device->trim(); });
  }

 private:
  void closeDevices(const auto& isDue) {
    if (std::erase_if(state_.devices, isDue) == 0) return;
    // librdmacm closes a removed device only when it next lists them, and Soft-RoCE's removal waits for that.
    const ContextList remaining(lib.getDevices(nullptr));
  }

  void takeCmEvents() {
    int error = 0;
    for (int i = 0; i < kCmEventsPerTurn && error == 0; i++)
      error = dispatchCmEvent(state_.channel.get(), state_.calls);
    if (error != EACCES) return;
    // After process.setuid() the kernel refuses this descriptor for good, yet it stays readable. No
    // connection would hear of its peer's close, so all end now.
    cmEvents_.stop();
    for (const auto& device : state_.devices) {
      device->lose({Cause::kBroken, EACCES, "the process changed its user or group after opening RDMA"});
    }
  }

  FabricState state_;
  Watch cmEvents_{state_.poller, [this] { takeCmEvents(); }};
};

}  // namespace

Opened<Fabric> openFabric(Counters& counters) {
  auto fabric = std::make_unique<VerbsFabric>(counters);
  if (Failure failure = fabric->open()) return {.failure = std::move(failure)};
  return {.value = std::move(fabric)};
}

}  // namespace sdp::verbs
#endif
