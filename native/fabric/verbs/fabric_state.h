// What a fabric's queue pairs and listeners share.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <vector>

#include "fabric/os/client_ports.h"
#include "fabric/verbs/address_watch.h"
#include "fabric/verbs/cm.h"
#include "fabric/verbs/device.h"

namespace sdp::verbs {

class Pair;

struct FabricState {
  Counters& counters;
  Poller poller{};
  EventChannel channel{};
  BlockingCalls calls{poller};
  std::weak_ptr<AddressWatch> addressWatch{};  // the listeners own it
  ClientPorts ports{};
  std::vector<std::unique_ptr<Device>> devices{};  // opened on first use, and closed when idle or lost
  std::vector<Pair*> closing{};                    // those that have yet to raise onClosed
  std::map<Pair*, int> nudgesLeft{};               // new iWARP diallers, which get one at each trim()
  // When each destination last redirected a request, for a few seconds.
  std::map<Address, std::chrono::steady_clock::time_point> redirectedAt{};

  Failure findDevice(ibv_context* context, Device*& found) {
    for (const auto& device : devices) {
      if (device->context() != context || device->lost()) continue;
      found = device.get();
      return {};
    }
    auto device = std::make_unique<Device>(context, poller, counters);
    if (Failure failure = device->open()) return failure;
    found = devices.emplace_back(std::move(device)).get();
    return {};
  }

  Failure watchAddresses(std::shared_ptr<AddressWatch>& watch) {
    watch = addressWatch.lock();
    if (watch) return {};
    addressWatch = watch = std::make_shared<AddressWatch>(poller, calls, channel.get());
    return watch->open();
  }
};

}  // namespace sdp::verbs
