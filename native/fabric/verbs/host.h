// What a fabric's queue pairs and listeners share.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include <memory>
#include <vector>

#include "fabric/verbs/cm.h"
#include "fabric/verbs/device.h"

namespace sdp::verbs {

class Pair;

struct Host {
  Counters& counters;
  Poller poller{};
  EventChannel channel{};
  std::vector<std::unique_ptr<Device>> devices{};  // opened on first use, and closed by tidy()
  std::vector<Pair*> closing{};                    // those that have yet to raise onClosed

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
};

}  // namespace sdp::verbs
#endif
