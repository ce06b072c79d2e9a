#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/device_discovery.h"

#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <mutex>

#include "fabric/os/thread.h"

namespace sdp::verbs {
namespace {

class Discoverer {
 public:
  // Never destroyed, since its thread outlives an exit's destructors.
  static Discoverer& instance() {
    static auto* discoverer = new Discoverer;
    return *discoverer;
  }

  ibv_context** list(int* count) {
    const std::lock_guard oneCaller(callers_);
    std::unique_lock lock(mutex_);
    running_ = running_ || startDetachedThread("sdp-net-devices", [this] { serve(); });
    if (!running_) return real(count);
    asked_ = true;
    changed_.notify_all();
    changed_.wait(lock, [this] { return !asked_; });
    if (count != nullptr) *count = count_;
    errno = error_;
    return devices_;
  }

  decltype(Library::getDevices) real = nullptr;

 private:
  // A host that has never had a device keeps no thread.
  void serve() {
    std::unique_lock lock(mutex_);
    for (bool anyFound = false; running_; running_ = anyFound) {
      changed_.wait(lock, [this] { return asked_; });
      devices_ = real(&count_);
      error_ = errno;
      anyFound |= devices_ != nullptr;
      asked_ = false;
      changed_.notify_all();
    }
  }

  std::mutex callers_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool running_ = false;
  bool asked_ = false;
  ibv_context** devices_ = nullptr;
  int count_ = 0;
  int error_ = 0;
};

}  // namespace

decltype(Library::getDevices) confineDiscovery(decltype(Library::getDevices) real) {
  Discoverer::instance().real = real;
  return [](int* count) { return Discoverer::instance().list(count); };
}

void discoverNewDevices() {
  static std::atomic<int64_t> lastChange = 0;
  struct stat nodes{};
  if (stat("/dev/infiniband", &nodes) != 0) return;
  const int64_t change = nodes.st_mtim.tv_sec * 1'000'000'000 + nodes.st_mtim.tv_nsec;
  if (lastChange.exchange(change) == change) return;
  const ContextList devices(lib.getDevices(nullptr));
}

}  // namespace sdp::verbs
#endif
