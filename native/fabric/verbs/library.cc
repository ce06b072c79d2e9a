#include "fabric/verbs/library.h"
#if SDP_HAS_RDMA

#include <dlfcn.h>

#include <cerrno>
#include <mutex>

#include "fabric/verbs/device_discovery.h"

namespace sdp::verbs {
namespace {

// Never closed: the drivers that libibverbs loads in turn can't be unloaded.
class SharedObject {
 public:
  explicit SharedObject(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) noteError();
  }

  template <typename Function>
  void find(Function*& function, const char* name) {
    if (failure_) return;
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function == nullptr) noteError();
  }

  void* findOptional(const char* name) const { return dlsym(handle_, name); }
  const Failure& failure() const { return failure_; }

 private:
  void noteError() {
    const char* text = dlerror();  // NOLINT(concurrency-mt-unsafe): the text is kept for each thread
    failure_ = {Cause::kNoLibrary, ENOTSUP, text != nullptr ? text : ""};
  }

  void* handle_;
  Failure failure_;
};

void findVerbs(SharedObject& verbs) {
  verbs.find(lib.queryDevice, "ibv_query_device");
  verbs.find(lib.queryPort, "ibv_query_port");
  verbs.find(lib.getAsyncEvent, "ibv_get_async_event");
  verbs.find(lib.ackAsyncEvent, "ibv_ack_async_event");
  verbs.find(lib.allocPd, "ibv_alloc_pd");
  verbs.find(lib.deallocPd, "ibv_dealloc_pd");
  verbs.find(lib.regMr, "ibv_reg_mr");
  verbs.find(lib.deregMr, "ibv_dereg_mr");
  verbs.find(lib.createCompChannel, "ibv_create_comp_channel");
  verbs.find(lib.destroyCompChannel, "ibv_destroy_comp_channel");
  verbs.find(lib.createCq, "ibv_create_cq");
  verbs.find(lib.destroyCq, "ibv_destroy_cq");
  verbs.find(lib.getCqEvent, "ibv_get_cq_event");
  verbs.find(lib.ackCqEvents, "ibv_ack_cq_events");
  verbs.find(lib.queryQp, "ibv_query_qp");
  verbs.find(lib.destroyBareQp, "ibv_destroy_qp");
  verbs.find(lib.statusText, "ibv_wc_status_str");
  lib.regMrIova = reinterpret_cast<decltype(lib.regMrIova)>(verbs.findOptional("ibv_reg_mr_iova"));
  lib.postSend = ibv_post_send;
  lib.postRecv = ibv_post_recv;
  lib.pollCq = ibv_poll_cq;
  lib.reqNotifyCq = ibv_req_notify_cq;
  lib.allocMw = ibv_alloc_mw;
  lib.deallocMw = ibv_dealloc_mw;
}

void findConnectionManager(SharedObject& cm) {
  cm.find(lib.getDevices, "rdma_get_devices");
  cm.find(lib.freeDevices, "rdma_free_devices");
  cm.find(lib.createEventChannel, "rdma_create_event_channel");
  cm.find(lib.destroyEventChannel, "rdma_destroy_event_channel");
  cm.find(lib.getCmEvent, "rdma_get_cm_event");
  cm.find(lib.ackCmEvent, "rdma_ack_cm_event");
  cm.find(lib.createId, "rdma_create_id");
  cm.find(lib.destroyId, "rdma_destroy_id");
  cm.find(lib.setOption, "rdma_set_option");
  cm.find(lib.bindAddr, "rdma_bind_addr");
  cm.find(lib.resolveAddr, "rdma_resolve_addr");
  cm.find(lib.resolveRoute, "rdma_resolve_route");
  cm.find(lib.createQp, "rdma_create_qp");
  cm.find(lib.destroyQp, "rdma_destroy_qp");
  cm.find(lib.listen, "rdma_listen");
  cm.find(lib.connect, "rdma_connect");
  cm.find(lib.accept, "rdma_accept");
  cm.find(lib.reject, "rdma_reject");
  cm.find(lib.notify, "rdma_notify");
  cm.find(lib.disconnect, "rdma_disconnect");
}

// child_process forks.
void prepareForFork(const SharedObject& verbs) {
  constexpr int kForkUnneeded = 2;  // IBV_FORK_UNNEEDED, which older headers lack
  const auto status = reinterpret_cast<int (*)()>(verbs.findOptional("ibv_is_fork_initialized"));
  lib.mayRegisterAnyMemory = lib.regMrIova != nullptr && status != nullptr && status() == kForkUnneeded;
  if (lib.mayRegisterAnyMemory) return;
  // This fails if other code has registered memory already. The pools hide their own pages in any case.
  if (const auto init = reinterpret_cast<int (*)()>(verbs.findOptional("ibv_fork_init"))) init();
}

}  // namespace

Failure loadLibrary() {
  static std::mutex mutex;
  static bool loaded = false;
  const std::lock_guard lock(mutex);
  if (loaded) return {};

  SharedObject verbs("libibverbs.so.1");
  findVerbs(verbs);
  if (verbs.failure()) return verbs.failure();
  SharedObject cm("librdmacm.so.1");
  findConnectionManager(cm);
  if (cm.failure()) return cm.failure();
  prepareForFork(verbs);
  lib.getDevices = confineDiscovery(lib.getDevices);
  loaded = true;
  return {};
}

}  // namespace sdp::verbs
#endif
