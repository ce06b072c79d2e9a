// A range of the program's memory that one peer may RDMA-Read.
#pragma once

#include <optional>

#include "fabric/verbs/device.h"

namespace sdp::verbs {

// A region's key is good on every queue pair of its protection domain. So in a domain that hosts share, the
// region allows no remote access, and the peer's key is that of a type 2 memory window, which works only on
// the queue pair that bound it. In a domain of one host's, the peer gets the region's own key.
//
// Either way the region lies at a random address. So the peer doesn't learn where the heap is, and that
// host's other connections would have to guess it.
class Exposure {
 public:
  static bool possible(const Device& device, const Domain& domain, size_t size) {
    return lib.mayRegisterAnyMemory && (domain.host || device.hasWindows()) && size > 0 &&
           size < domain.pool.limit().room(Use::kLargeSend);
  }

  // Check the result.
  Exposure(Domain& domain, Bytes bytes, Counters& counters);

  explicit operator bool() const { return range_.has_value(); }
  RemoteRange range() const { return *range_; }
  bool needsBind() const { return window_ != nullptr; }
  void describeBind(ibv_send_wr& request) const;

 private:
  std::optional<Registration> region_;
  Window window_;  // freeing it ends access at once, which an invalidate request would do only in its turn
  std::optional<RemoteRange> range_;
};

}  // namespace sdp::verbs
