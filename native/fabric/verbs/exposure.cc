#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/exposure.h"

#include "fabric/os/random_id.h"

namespace sdp::verbs {
namespace {

// An alias keeps the offset within a huge page, as the kernel wants, and lies far from wrapping round.
constexpr uint64_t kOffsetBits = (uint64_t{1} << 21) - 1;

}  // namespace

Exposure::Exposure(Domain& domain, Bytes bytes, Counters& counters) {
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  const uint64_t alias = (unguessable<uint64_t>() >> 1 & ~kOffsetBits) | (address & kOffsetBits);
  ibv_pd* handle = domain.handle.get();
  const int access = domain.host ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_MW_BIND;
  if (!region_.emplace(handle, bytes, access, Use::kLargeSend, counters, alias)) return;
  if (domain.host) {
    range_ = {alias, region_->get()->rkey};
  } else {
    window_.reset(lib.allocMw(handle, IBV_MW_TYPE_2));
    if (window_) range_ = {alias, ibv_inc_rkey(window_->rkey)};
  }
}

void Exposure::describeBind(ibv_send_wr& request) const {
  request.bind_mw.mw = window_.get();
  request.bind_mw.rkey = range_->key;
  request.bind_mw.bind_info = {region_->get(), range_->address, region_->get()->length,
                               IBV_ACCESS_REMOTE_READ};
}

}  // namespace sdp::verbs
#endif
