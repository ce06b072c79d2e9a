// libibverbs and librdmacm, loaded on first use so that one binary runs with or without them.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>

#include "fabric/failure.h"

namespace sdp::verbs {

// Every call into either library goes through this table. Most verbs return an errno value; the connection
// manager's calls return -1 and set errno.
struct Library {
#define SDP_CALL(library, member, function) \
  decltype(&(function)) member = nullptr;  // NOLINT(bugprone-macro-parentheses)
#include "fabric/verbs/library.def"

  // The header hides these behind macros.
  int (*queryPort)(ibv_context*, uint8_t, ibv_port_attr*) = nullptr;
  ibv_mr* (*regMr)(ibv_pd*, void*, size_t, int) = nullptr;
  ibv_mr* (*regMrIova)(ibv_pd*, void*, size_t, uint64_t, int) = nullptr;  // there if mayRegisterAnyMemory

  // These have no symbol: the header's inline functions jump straight into the device's driver.
  decltype(&ibv_post_send) postSend = nullptr;
  decltype(&ibv_post_recv) postRecv = nullptr;
  decltype(&ibv_poll_cq) pollCq = nullptr;
  decltype(&ibv_req_notify_cq) reqNotifyCq = nullptr;
  decltype(&ibv_alloc_mw) allocMw = nullptr;
  decltype(&ibv_dealloc_mw) deallocMw = nullptr;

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
