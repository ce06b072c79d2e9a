#include "fabric/verbs/rdma_headers.h"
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

class VerbsFabric final : public Fabric {
 public:
  explicit VerbsFabric(Counters& counters) : host_{counters} {}

  Failure open() {
    if (descriptor() < 0) return systemFailure("epoll_create1");
    if (Failure failure = openEventChannel(host_.channel)) return failure;
    return cmEvents_.start(host_.channel->fd);
  }

  Opened<QueuePair> dial(const DialOptions& options, QueuePairEvents& events) override {
    auto pair = std::make_unique<Pair>(host_, options.tuning, events);
    if (Failure failure = pair->dial(options)) return {.failure = std::move(failure)};
    return {.value = std::move(pair)};
  }

  Opened<Listener> listen(const ListenOptions& options, ListenerEvents& events) override {
    return verbs::listen(host_, options, events);
  }

  bool poll() override {
    bool any = false;
    // By index, because a handler may open a queue pair and so add a device.
    for (size_t i = 0; i < host_.devices.size(); i++) any |= host_.devices[i]->poll();
    if (host_.closing.empty()) return any;
    for (Pair* pair : std::exchange(host_.closing, {})) {
      if (pair->readyToClose()) {
        pair->raiseClosed();
      } else {
        host_.closing.push_back(pair);
      }
    }
    return true;
  }

  bool arm() override { return host_.closing.empty() && std::ranges::all_of(host_.devices, &Device::arm); }

  int descriptor() const override { return host_.poller.descriptor(); }

  void onReadable() override {
    host_.poller.dispatch();
    poll();
  }

  bool untidy() const override { return std::ranges::any_of(host_.devices, &Device::untidy); }

  void tidy() override {
    if (std::erase_if(host_.devices, [](const auto& device) { return device->tidy(); }) == 0) return;
    // librdmacm closes a removed device only when it next lists them, and Soft-RoCE's removal waits for that.
    const ContextList remaining(lib.getDevices(nullptr));
  }

 private:
  void takeCmEvents() {
    int error = 0;
    for (int i = 0; i < kCmEventsPerTurn && error == 0; i++) error = dispatchCmEvent(host_.channel.get());
    if (error != EACCES) return;
    // After process.setuid() the kernel refuses this descriptor for good, yet it stays readable. No
    // connection would hear of its peer's close, so all end now.
    cmEvents_.stop();
    for (const auto& device : host_.devices) {
      device->lose({Cause::kBroken, EACCES, "the process changed its user or group after opening RDMA"});
    }
  }

  Host host_;
  Watch cmEvents_{host_.poller, [this] { takeCmEvents(); }};
};

}  // namespace

Opened<Fabric> openFabric(Counters& counters) {
  auto fabric = std::make_unique<VerbsFabric>(counters);
  if (Failure failure = fabric->open()) return {.failure = std::move(failure)};
  return {.value = std::move(fabric)};
}

}  // namespace sdp::verbs
#endif
