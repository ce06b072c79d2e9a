#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/receive_queue.h"

#include <bit>

namespace sdp::verbs {

ReceiveQueue::~ReceiveQueue() {
  while (taken_ != added_) pool_.give(at(taken_++).buffer);
}

int ReceiveQueue::post(ibv_qp* qp) {
  const uint32_t count = added_ - posted_;
  if (count == 0) return 0;
  std::array<ibv_recv_wr, kMaxPostedReceives> requests;
  std::array<ibv_sge, kMaxPostedReceives> pieces;
  for (uint32_t i = 0; i < count; i++) {
    const Buffer buffer = at(posted_++).buffer;
    pieces[i] = {reinterpret_cast<uintptr_t>(buffer.data), buffer.size, pool_.keyOf(buffer)};
    requests[i] = {.wr_id = std::bit_cast<uint64_t>(id_),
                   .next = i + 1 < count ? &requests[i + 1] : nullptr,
                   .sg_list = &pieces[i],
                   .num_sge = 1};
  }
  device_.counters().receives += count;
  device_.counters().receivePosts++;
  ibv_recv_wr* refused = nullptr;
  return lib.postRecv(qp, requests.data(), &refused);
}

}  // namespace sdp::verbs
#endif
