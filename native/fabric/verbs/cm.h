// The connection manager's events, ids and addresses.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "fabric/fabric.h"
#include "fabric/verbs/library.h"

namespace sdp::verbs {

class BlockingCalls;

// A copy, made so that the event is acknowledged before anything runs: destroying an id waits for that.
struct CmEvent {
  rdma_cm_event_type type{};
  int status = 0;
  rdma_cm_id* id = nullptr;        // for a request, a new one that the listener must own
  uint8_t responderResources = 0;  // both already in this side's terms
  uint8_t initiatorDepth = 0;
  uint8_t length = 0;
  alignas(uint64_t) std::array<std::byte, UINT8_MAX> privateData{};

  Bytes data() const { return {privateData.data(), length}; }
};

// What an id's `context` points to, unless that is null.
class CmHandler {
 public:
  virtual void onCmEvent(CmEvent& event) = 0;

 protected:
  ~CmHandler() = default;
};

// Loads the libraries, and checks that there is a device.
Failure openEventChannel(EventChannel& channel);
// Returns an errno value, which is EAGAIN if there was none.
int dispatchCmEvent(rdma_event_channel* channel, BlockingCalls& calls);

Failure createId(rdma_event_channel* channel, CmHandler* handler, CmId& id);
Failure bindId(rdma_cm_id* id, const Address& address);
Failure setIdFlag(rdma_cm_id* id, int option, bool on);
// Sets what the connection manager keeps on an id: the ACK timeout and the type of service.
Failure tuneId(rdma_cm_id* id, const Tuning& tuning);
Address localAddressOf(rdma_cm_id* id);
Address peerAddressOf(rdma_cm_id* id);

// One of this host's IP addresses, and the device that it leads to.
struct OwnAddress {
  Address address{};
  unsigned interface = 0;
  const ibv_context* device = nullptr;  // only to compare
  uint8_t port = 0;
  bool isIwarp = false;
  bool running = false;

  // A link that goes down and up is still the same.
  bool operator==(const OwnAddress& other) const {
    return address == other.address && interface == other.interface && device == other.device &&
           port == other.port;
  }
};
using OwnAddresses = std::vector<OwnAddress>;

// Finds all, or those that are `wanted`. Safe on any thread.
Failure findOwnAddresses(rdma_event_channel* channel, OwnAddresses& found,
                         const std::function<bool(const Address&)>& wanted = {});

}  // namespace sdp::verbs
