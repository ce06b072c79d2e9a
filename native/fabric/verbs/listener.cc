#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/listener.h"

#include "fabric/os/random_id.h"
#include "fabric/verbs/listening_ids.h"
#include "fabric/verbs/pair.h"
#include "fabric/verbs/port_group.h"

namespace sdp::verbs {
namespace {

constexpr int kMaxFreePortsTried = 16;

// Listens on a port of its own choice. That is reserved on TCP too, or it could keep a later server from the
// number.
struct FreePort {
  Failure listen(FabricState& fabric, const ListenOptions& options, CmHandler& requests) {
    for (int tries = 0; !ids; tries++) {
      auto next = tries < kMaxFreePortsTried ? reserve(fabric, options) : nullptr;
      if (!next) return noClientPort();
      lease = std::move(next);
      Failure failure = ids.emplace(fabric, options, lease->port(), requests).start();
      if (failure) ids.reset();
      if (failure && failure.error != EADDRINUSE) return failure;
    }
    return {};
  }

  // A kernel may lack IPv6.
  static std::unique_ptr<ClientPorts::Lease> reserve(FabricState& fabric, const ListenOptions& options) {
    auto lease = fabric.ports.reserve(options.local);
    return lease || !options.covers(Address{}) ? std::move(lease) : fabric.ports.reserve(Address{});
  }

  std::unique_ptr<ClientPorts::Lease> lease;
  std::optional<ListeningIds> ids;
};

Bytes requestOf(const CmEvent& event) {
  return event.data().first(std::min<size_t>(event.length, kMaxRequestData));
}

class CmListener final : public Listener, CmHandler {
 public:
  CmListener(FabricState& fabric, ListenOptions options, ListenerEvents& events)
      : fabric_(fabric), options_(options), events_(events), credential_(options_.credential) {}

  // The group's name settles which of the listeners that share a port is to own it.
  Failure start() {
    Failure nameless = owner_.emplace(fabric_.poller, options_.local, credential_, secret_).listen();
    if (nameless) owner_.reset();
    if (nameless.error == EADDRINUSE && options_.shared) return join() ? nameless : Failure{};
    Failure failure =
        ids_.emplace(fabric_, options_, options_.local.port, static_cast<CmHandler&>(*this)).start();
    if (!failure) return {};
    ids_.reset();
    owner_.reset();
    return failure;
  }

  bool reachable() const override {
    return ids_ ? ids_->reachable() : memberPort_.ids && memberPort_.ids->reachable();
  }
  Secret secret() const override { return secret_; }
  void forward(const ForwardedRequest& request) override {
    if (owner_) owner_->forward(request);
  }

 private:
  Failure join() {
    if (Failure failure = memberPort_.listen(fabric_, options_, *this)) return failure;
    return member_.join(options_.local, options_.credential, memberPort_.lease->port());
  }

  void onCmEvent(CmEvent& event) override {
    const bool redirected = localAddressOf(event.id).port != options_.local.port;
    auto pair = std::make_unique<Pair>(fabric_, event);
    // A loopback listener is on the devices' addresses, so this is all that keeps other hosts out.
    const Address local = pair->localAddress();
    if (!options_.covers(local) || local.port != options_.local.port || pair->claimsLoopbackFalsely()) {
      return pair->reject(Cause::kNoListener);
    }
    if (owner_ && !redirected && pair->followsRedirects()) {
      if (const uint16_t port = owner_->nextPort()) return pair->redirect(port);
    }
    events_.onRequest(std::move(pair), requestOf(event));
  }

  FabricState& fabric_;
  const ListenOptions options_;
  ListenerEvents& events_;
  const PortCredential credential_;
  Secret secret_ = unguessable<Secret>();
  std::optional<GroupOwner> owner_;  // outlives `ids_`, so that the port is free when its members come for it
  std::optional<ListeningIds> ids_;
  FreePort memberPort_;
  GroupMember member_{fabric_.poller, secret_, events_, [this](bool wasAdmitted) {
                        if (!wasAdmitted || start()) events_.onListenerLost();
                      }};
};

class ResumeListener final : public Listener, CmHandler {
 public:
  ResumeListener(FabricState& fabric, ListenerEvents& events) : fabric_(fabric), events_(events) {}

  Failure start() { return port_.listen(fabric_, options_, *this); }

  uint16_t port() const override { return port_.lease->port(); }
  std::vector<Address> addresses() const override { return port_.ids->routableAddresses(); }

 private:
  void onCmEvent(CmEvent& event) override {
    auto pair = std::make_unique<Pair>(fabric_, event);
    if (pair->claimsLoopbackFalsely()) return pair->reject(Cause::kNoListener);
    events_.onRequest(std::move(pair), requestOf(event));
  }

  FabricState& fabric_;
  ListenerEvents& events_;
  const ListenOptions options_{.local = {.family = Family::kIpv6}};
  FreePort port_;
};

Opened<Listener> started(auto listener) {
  if (Failure failure = listener->start()) return {.failure = std::move(failure)};
  return {.value = std::move(listener)};
}

}  // namespace

Opened<Listener> listenForResume(FabricState& fabric, ListenerEvents& events) {
  return started(std::make_unique<ResumeListener>(fabric, events));
}

Opened<Listener> listen(FabricState& fabric, const ListenOptions& options, ListenerEvents& events) {
  return started(std::make_unique<CmListener>(fabric, options, events));
}

}  // namespace sdp::verbs
#endif
