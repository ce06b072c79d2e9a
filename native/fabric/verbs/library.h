// libibverbs and librdmacm, loaded on first use so that one binary runs with or without them.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include <memory>

#include "fabric/failure.h"

namespace sdp::verbs {

// Every call into either library goes through this table. Most verbs return an errno value; the connection
// manager's calls return -1 and set errno.
struct Library {
  decltype(&ibv_query_device) queryDevice = nullptr;
  int (*queryPort)(ibv_context*, uint8_t, ibv_port_attr*) = nullptr;
  decltype(&ibv_get_async_event) getAsyncEvent = nullptr;
  decltype(&ibv_ack_async_event) ackAsyncEvent = nullptr;
  decltype(&ibv_alloc_pd) allocPd = nullptr;
  decltype(&ibv_dealloc_pd) deallocPd = nullptr;
  ibv_mr* (*regMr)(ibv_pd*, void*, size_t, int) = nullptr;
  ibv_mr* (*regMrIova)(ibv_pd*, void*, size_t, uint64_t, int) = nullptr;  // there if mayRegisterAnyMemory
  decltype(&ibv_dereg_mr) deregMr = nullptr;
  decltype(&ibv_create_comp_channel) createCompChannel = nullptr;
  decltype(&ibv_destroy_comp_channel) destroyCompChannel = nullptr;
  decltype(&ibv_create_cq) createCq = nullptr;
  decltype(&ibv_destroy_cq) destroyCq = nullptr;
  decltype(&ibv_get_cq_event) getCqEvent = nullptr;
  decltype(&ibv_ack_cq_events) ackCqEvents = nullptr;
  decltype(&ibv_query_qp) queryQp = nullptr;
  decltype(&ibv_destroy_qp) destroyBareQp = nullptr;
  decltype(&ibv_wc_status_str) statusText = nullptr;

  // These have no symbol: the header's inline functions jump straight into the device's driver.
  decltype(&ibv_post_send) postSend = nullptr;
  decltype(&ibv_post_recv) postRecv = nullptr;
  decltype(&ibv_poll_cq) pollCq = nullptr;
  decltype(&ibv_req_notify_cq) reqNotifyCq = nullptr;
  decltype(&ibv_alloc_mw) allocMw = nullptr;
  decltype(&ibv_dealloc_mw) deallocMw = nullptr;

  decltype(&rdma_get_devices) getDevices = nullptr;
  decltype(&rdma_free_devices) freeDevices = nullptr;
  decltype(&rdma_create_event_channel) createEventChannel = nullptr;
  decltype(&rdma_destroy_event_channel) destroyEventChannel = nullptr;
  decltype(&rdma_get_cm_event) getCmEvent = nullptr;
  decltype(&rdma_ack_cm_event) ackCmEvent = nullptr;
  decltype(&rdma_create_id) createId = nullptr;
  decltype(&rdma_destroy_id) destroyId = nullptr;
  decltype(&rdma_set_option) setOption = nullptr;
  decltype(&rdma_bind_addr) bindAddr = nullptr;
  decltype(&rdma_resolve_addr) resolveAddr = nullptr;
  decltype(&rdma_resolve_route) resolveRoute = nullptr;
  decltype(&rdma_create_qp) createQp = nullptr;
  decltype(&rdma_destroy_qp) destroyQp = nullptr;
  decltype(&rdma_listen) listen = nullptr;
  decltype(&rdma_connect) connect = nullptr;
  decltype(&rdma_accept) accept = nullptr;
  decltype(&rdma_reject) reject = nullptr;
  decltype(&rdma_notify) notify = nullptr;
  decltype(&rdma_disconnect) disconnect = nullptr;

  // Whether the kernel keeps registered pages right across fork(). If not, registering hides whole pages from
  // the child, so only the pools' own may be registered.
  bool mayRegisterAnyMemory = false;
};

// Filled by the first loadLibrary() that succeeds. After that only tests write to it, to make calls fail.
inline Library lib;

// Safe on any thread.
Failure loadLibrary();

inline bool isIwarp(const ibv_context* device) {
  return device->device->transport_type == IBV_TRANSPORT_IWARP;
}

// Amazon's EFA and Cisco's usNIC have neither reliable connections nor a connection manager.
inline bool canCarrySdp(const ibv_context* context) {
  const ibv_transport_type transport = context->device->transport_type;
  return transport == IBV_TRANSPORT_IB || transport == IBV_TRANSPORT_IWARP;
}

template <auto kRelease>
struct Releaser {
  void operator()(auto* object) const { (lib.*kRelease)(object); }
};

template <typename T, auto kRelease>
using Owned = std::unique_ptr<T, Releaser<kRelease>>;

using ContextList = Owned<ibv_context*, &Library::freeDevices>;  // ends with a null
using ProtectionDomain = Owned<ibv_pd, &Library::deallocPd>;
using Region = Owned<ibv_mr, &Library::deregMr>;
using Window = Owned<ibv_mw, &Library::deallocMw>;
using CompletionChannel = Owned<ibv_comp_channel, &Library::destroyCompChannel>;
using Cq = Owned<ibv_cq, &Library::destroyCq>;
using EventChannel = Owned<rdma_event_channel, &Library::destroyEventChannel>;
using CmId = Owned<rdma_cm_id, &Library::destroyId>;
using QpOfId = Owned<rdma_cm_id, &Library::destroyQp>;  // owns the id's queue pair, not the id

}  // namespace sdp::verbs
#endif
