#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/async_id.h"

#include "fabric/verbs/cm.h"

namespace sdp::verbs {

// Held by the AsyncId and by each call in progress, and let go only on the fabric's thread.
struct AsyncId::Shared {
  Shared(BlockingCalls& calls, CmId id) : calls(calls), id(std::move(id)) {}
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;

  ~Shared() {
    rdma_cm_id* raw = id.release();
    const bool iwarp = data && isIwarp(raw->verbs);
    // Soft-RoCE waits for a queue pair's last packet to leave the host, which on a dead link takes seconds.
    if (!iwarp && !(data && data->hasUnfinishedWork())) {
      data.reset();
      calls.start([raw] { return lib.destroyId(raw); });
      return;
    }
    ibv_qp* qp = data->takeQueuePair();
    calls.start(
        [raw, qp, iwarp] {
          // An iWARP queue pair can't go until its TCP connection has, which destroying the id brings about.
          if (iwarp) lib.destroyId(raw);
          lib.destroyBareQp(qp);
          return iwarp ? 0 : lib.destroyId(raw);
        },
        [buffers = std::move(data)](int) {});
  }

  BlockingCalls& calls;
  CmId id;
  std::shared_ptr<DataPath> data;
};

AsyncId::AsyncId(BlockingCalls& calls, CmId id) : shared_(std::make_shared<Shared>(calls, std::move(id))) {}

rdma_cm_id* AsyncId::get() const { return shared_->id.get(); }

void AsyncId::start(std::function<int(rdma_cm_id*)> call, BlockingCalls::Done done) {
  shared_->calls.start([call = std::move(call), id = get()] { return call(id); },
                       [done = std::move(done), shared = shared_](int error) {
                         if (shared->id->context != nullptr) done(error);
                       });
}

void AsyncId::destroyWith(std::unique_ptr<DataPath> data) {
  data->abandon();
  shared_->data = std::move(data);
}

}  // namespace sdp::verbs
#endif
