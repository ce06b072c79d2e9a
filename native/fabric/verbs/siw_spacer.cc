#include "fabric/verbs/siw_spacer.h"
#if SDP_HAS_RDMA

#include <map>
#include <mutex>

#include "fabric/verbs/library.h"

namespace sdp::verbs {

std::shared_ptr<ibv_cq> holdSiwSpacer(ibv_context* context, const ibv_device_attr& limits) {
  constexpr uint32_t kSiwVendor = 0x626d74;
  constexpr int kEntries = 1 << 15;  // of 32 bytes, and not locked
  if (limits.vendor_id != kSiwVendor) return nullptr;
  static std::mutex mutex;
  // Never destroyed, since a worker may still be running at an exit.
  static auto* spacers = new std::map<ibv_context*, std::weak_ptr<ibv_cq>>;
  const std::lock_guard lock(mutex);
  std::weak_ptr<ibv_cq>& known = (*spacers)[context];
  std::shared_ptr<ibv_cq> spacer = known.lock();
  if (!spacer) known = spacer = Cq(lib.createCq(context, kEntries, nullptr, nullptr, 0));
  return spacer;
}

}  // namespace sdp::verbs
#endif
