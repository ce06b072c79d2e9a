// The connection manager's events, ids and addresses.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include <array>
#include <functional>

#include "fabric/fabric.h"
#include "fabric/verbs/library.h"

namespace sdp::verbs {

// A copy, made so that the event is acknowledged before anything runs: destroying an id waits for that.
struct CmEvent {
  rdma_cm_event_type type{};
  int status = 0;
  rdma_cm_id* id = nullptr;        // for a request, a new one that the listener must own
  uint8_t responderResources = 0;  // both already in this side's terms
  uint8_t initiatorDepth = 0;
  uint8_t length = 0;
  std::array<std::byte, UINT8_MAX> privateData{};

  Bytes data() const { return {privateData.data(), length}; }
};

// What an id's `context` points to.
class CmHandler {
 public:
  virtual void onCmEvent(CmEvent& event) = 0;

 protected:
  ~CmHandler() = default;
};

// Loads the libraries, and checks that there is a device.
Failure openEventChannel(EventChannel& channel);
// Returns an errno value, which is EAGAIN if there was none.
int dispatchCmEvent(rdma_event_channel* channel);

Failure createId(rdma_event_channel* channel, CmHandler* handler, CmId& id);
Failure bindId(rdma_cm_id* id, const Address& address);
// Sets what the connection manager keeps on an id: the ACK timeout and the type of service.
Failure tuneId(rdma_cm_id* id, const Tuning& tuning);
Address localAddressOf(rdma_cm_id* id);
Address peerAddressOf(rdma_cm_id* id);

struct OwnAddress {
  Address address;
  ibv_context* device;  // valid only during the visit
  uint8_t port;
  bool running;
};

// Visits each of this host's IP addresses that leads to a device.
void visitOwnAddresses(rdma_event_channel* channel, const std::function<void(const OwnAddress&)>& visit);

}  // namespace sdp::verbs
#endif
