#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/library.h"

#include <dlfcn.h>

#include <cerrno>
#include <cstdlib>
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

  void* findOptional(const char* name) const { return failure_ ? nullptr : dlsym(handle_, name); }
  const Failure& failure() const { return failure_; }

 private:
  void noteError() {
    const char* text = dlerror();  // NOLINT(concurrency-mt-unsafe): the text is kept for each thread
    failure_ = {Cause::kNoLibrary, ENOTSUP, text != nullptr ? text : ""};
  }

  void* handle_;
  Failure failure_;
};

void findCalls(SharedObject& verbs, SharedObject& cm) {
#define SDP_CALL(library, member, function) (library).find(lib.member, #function);
#include "fabric/verbs/library.def"
  verbs.find(lib.queryPort, "ibv_query_port");
  verbs.find(lib.regMr, "ibv_reg_mr");
  lib.regMrIova = reinterpret_cast<decltype(lib.regMrIova)>(verbs.findOptional("ibv_reg_mr_iova"));
  lib.postSend = ibv_post_send;
  lib.postRecv = ibv_post_recv;
  lib.pollCq = ibv_poll_cq;
  lib.reqNotifyCq = ibv_req_notify_cq;
  lib.allocMw = ibv_alloc_mw;
  lib.deallocMw = ibv_dealloc_mw;
}

// With either variable, rdma-core 35 to 50 still hides each registered page from a child, although it says
// that there is no need. No call tells which version this is.
bool hidesPagesOnRequest() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the library reads them in the same way
  return std::getenv("RDMAV_FORK_SAFE") != nullptr || std::getenv("IBV_FORK_SAFE") != nullptr;
}

// child_process forks, and a child that lacks pages of its heap may crash before it can exec.
void prepareForFork(const SharedObject& verbs) {
  constexpr int kForkUnneeded = 2;  // IBV_FORK_UNNEEDED, which older headers lack
  const auto status = reinterpret_cast<int (*)()>(verbs.findOptional("ibv_is_fork_initialized"));
  lib.mayRegisterAnyMemory =
      lib.regMrIova != nullptr && status != nullptr && status() == kForkUnneeded && !hidesPagesOnRequest();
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
  SharedObject cm("librdmacm.so.1");
  findCalls(verbs, cm);
  if (verbs.failure()) return verbs.failure();
  if (cm.failure()) return cm.failure();
  prepareForFork(verbs);
  lib.getDevices = confineDiscovery(lib.getDevices);
  loaded = true;
  return {};
}

}  // namespace sdp::verbs
#endif
