// The fabric on librdmacm and libibverbs: InfiniBand, RoCE and iWARP. This header needs neither.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fabric/fabric.h"

namespace sdp::verbs {

// Work handed to the adapter by one fabric, which shows what a real one would be asked to do.
struct Counters {
  uint64_t sends = 0;
  uint64_t inlineSends = 0;
  uint64_t signaledSends = 0;
  uint64_t sendPosts = 0;  // calls of ibv_post_send
  uint64_t receives = 0;
  uint64_t receivePosts = 0;  // calls of ibv_post_recv
  uint64_t completions = 0;
  uint64_t completionBatches = 0;  // calls of ibv_poll_cq that found any
  uint64_t reads = 0;
  uint64_t registrations = 0;
  uint64_t interrupts = 0;       // completion events taken
  uint64_t registeredBytes = 0;  // gauge
  uint64_t queuePairs = 0;       // gauge
};

// Fails with kNotBuilt, kNoLibrary, kNoDevice or kSystem. May succeed later, when a device has appeared.
// `counters` must outlive it.
Opened<Fabric> openFabric(Counters& counters);

struct Port {
  uint8_t number = 0;
  std::string state;      // "active", "down", ...
  std::string linkLayer;  // "InfiniBand" or "Ethernet"
  uint32_t mtu = 0;
  std::vector<std::string> addresses;  // the IP addresses that lead to it
};

struct DeviceInfo {
  std::string name;
  std::string kind;  // "InfiniBand", "RoCE" or "iWARP"
  uint32_t maxResponderResources = 0;
  uint32_t maxInitiatorDepth = 0;
  std::vector<Port> ports;
};

// Fails as openFabric does.
Failure listDevices(std::vector<DeviceInfo>& devices);

}  // namespace sdp::verbs
