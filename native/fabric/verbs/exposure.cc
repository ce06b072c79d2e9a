#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/exposure.h"

#include <sys/random.h>

namespace sdp::verbs {
namespace {

// An alias keeps the offset within a huge page, as the kernel wants, and lies far from wrapping round.
constexpr uint64_t kOffsetBits = (uint64_t{1} << 21) - 1;

std::optional<uint64_t> randomAlias(uint64_t address) {
  uint64_t random = 0;
  if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random) return std::nullopt;
  return (random >> 1 & ~kOffsetBits) | (address & kOffsetBits);
}

}  // namespace

Exposure::Exposure(Domain& domain, Bytes bytes, Counters& counters) {
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  ibv_pd* handle = domain.handle.get();
  if (domain.host) {
    const std::optional<uint64_t> alias = randomAlias(address);
    if (alias && region_.emplace(handle, bytes, IBV_ACCESS_REMOTE_READ, Use::kLargeSend, counters, alias)) {
      range_ = {*alias, region_->get()->rkey};
    }
  } else if (region_.emplace(handle, bytes, IBV_ACCESS_MW_BIND, Use::kLargeSend, counters)) {
    window_.reset(lib.allocMw(handle, IBV_MW_TYPE_2));
    if (window_) range_ = {address, ibv_inc_rkey(window_->rkey)};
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
