// A range of the program's memory that one peer may RDMA-Read.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include "fabric/verbs/device.h"

namespace sdp::verbs {

// A region's key is good on every queue pair of the protection domain, so the region itself allows no remote
// access. The peer's key is that of a type 2 memory window, which works only on the queue pair that bound it.
class Exposure {
 public:
  static bool possible(Device& device, size_t size) {
    return lib.mayRegisterAnyMemory &&
           (device.limits().device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0 && size > 0 &&
           size < device.pool().limit().room(Use::kLargeSend);
  }

  // Check the result.
  Exposure(Device& device, Bytes bytes)
      : region_(device.domain(), bytes, IBV_ACCESS_MW_BIND, Use::kLargeSend, device.counters()),
        window_(region_ ? lib.allocMw(device.domain(), IBV_MW_TYPE_2) : nullptr),
        range_{reinterpret_cast<uintptr_t>(bytes.data()), window_ ? ibv_inc_rkey(window_->rkey) : 0} {}

  explicit operator bool() const { return window_ != nullptr; }
  RemoteRange range() const { return range_; }

  void describeBind(ibv_send_wr& request) const {
    request.bind_mw.mw = window_.get();
    request.bind_mw.rkey = range_.key;
    request.bind_mw.bind_info = {region_.get(), range_.address, region_.get()->length,
                                 IBV_ACCESS_REMOTE_READ};
  }

 private:
  Registration region_;
  Window window_;  // freeing it ends access at once, which an invalidate request would do only in its turn
  RemoteRange range_;
};

}  // namespace sdp::verbs
#endif
