#include "fabric/verbs/listener.h"
#if SDP_HAS_RDMA

#include "fabric/os/system_failure.h"
#include "fabric/verbs/pair.h"

namespace sdp::verbs {
namespace {

// The kernel drops a request beyond its backlog in silence, and the dialler resends it only after 4.6 s. So
// it gets its largest, and the caller holds to its own by rejecting.
constexpr int kLargestBacklog = 0;

class CmListener final : public Listener, CmHandler {
 public:
  CmListener(Host& host, ListenOptions options, ListenerEvents& events)
      : host_(host), options_(std::move(options)), events_(events) {}

  Failure start() {
    if (Failure failure = createId(host_.channel.get(), this, id_)) return failure;
    const Address& local = options_.local;
    int oneFamily = local.family == Family::kIpv6 && local.isWildcard() && !options_.ipv6Only ? 0 : 1;
    if (lib.setOption(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &oneFamily, sizeof oneFamily) != 0) {
      return systemFailure("rdma_set_option");
    }
    if (Failure failure = bindId(id_.get(), local)) return failure;
    if (lib.listen(id_.get(), kLargestBacklog) != 0) return systemFailure("rdma_listen");
    return {};
  }

 private:
  void onCmEvent(CmEvent& event) override {
    // Only a listener on the device's own address hears of its removal.
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
      id_.reset();
      return events_.onListenerLost();
    }
    if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) return;
    auto pair = std::make_unique<Pair>(host_, options_.tuning, event);
    // The kernel takes a loopback address for a wildcard, so this is all that keeps other hosts out.
    if (!options_.covers(pair->localAddress()) || pair->claimsLoopbackFalsely()) {
      return pair->reject(Cause::kNoListener);
    }
    events_.onRequest(std::move(pair), event.data().first(std::min<size_t>(event.length, kMaxRequestData)));
  }

  Host& host_;
  const ListenOptions options_;
  ListenerEvents& events_;
  CmId id_;
};

}  // namespace

Opened<Listener> listen(Host& host, const ListenOptions& options, ListenerEvents& events) {
  auto listener = std::make_unique<CmListener>(host, options, events);
  if (Failure failure = listener->start()) return {.failure = std::move(failure)};
  return {.value = std::move(listener)};
}

}  // namespace sdp::verbs
#endif
