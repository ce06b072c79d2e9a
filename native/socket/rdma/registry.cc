#include "socket/rdma/registry.h"

#include "fabric/os/random_id.h"
#include "socket/rdma/rdma_stream.h"

namespace sdp::sockets {
namespace {

// A program that connects again soon finds the listener still there.
constexpr Time kListenerLinger = std::chrono::seconds(5);
constexpr Time kOfferKept = std::chrono::seconds(60);
// Of each kind of thing that strangers can make this remember. Beyond it all is forgotten, which costs only
// some connections their RDMA.
constexpr size_t kMostRemembered = 4096;

template <typename Map>
Map& bounded(Map& map) {
  if (map.size() >= kMostRemembered) map.clear();
  return map;
}

}  // namespace

class RdmaRegistry::Closer final : public Task {
 public:
  Closer(Stack& stack, RdmaRegistry& registry) : Task(stack), registry_(registry) {}

  void restart() { wakeAt(closeAt_ = engine::steadyNow() + kListenerLinger); }

 private:
  void run(Time now) override {
    if (registry_.users_ == 0) now < closeAt_ ? wakeAt(closeAt_) : registry_.listener_.reset();
  }

  RdmaRegistry& registry_;
  Time closeAt_{};
};

Failure RdmaRegistry::listen(Fabric& fabric) {
  if (!listener_) {
    Opened<Listener> opened = fabric.listenForResume(*this);
    if (!opened.value) return opened.failure;
    listener_ = std::move(opened.value);
    id_ = randomId();
  }
  if (closer_ == nullptr) closer_ = &engine_.stack().create<Closer>(*this);
  users_++;
  return {};
}

void RdmaRegistry::release() {
  if (--users_ == 0) closer_->restart();
}

resume::Contact RdmaRegistry::contactFor(const Address& own) const {
  return resume::contactOf(*listener_, id_, own);
}

std::shared_ptr<Destination> RdmaRegistry::destination(const Address& address) {
  if (const auto found = destinations_.find(address); found != destinations_.end()) return found->second;
  return bounded(destinations_)[address] = std::make_shared<Destination>();
}

void RdmaRegistry::onOffer(const Endpoints& endpoints, const framed::Request& request,
                           const Secret& listeners) {
  const Offer offer{request.contactPort, PortKey::derive(listeners, request.id),
                    engine::steadyNow() + kOfferKept};
  bounded(offeringHosts_).insert(endpoints.remote.withPort(0));
  const auto found = byEndpoints.find(endpoints);
  found != byEndpoints.end() ? found->second->onOffer(offer) : void(bounded(offers_)[endpoints] = offer);
}

std::optional<RdmaRegistry::Offer> RdmaRegistry::takeOffer(const Endpoints& endpoints) {
  const auto entry = offers_.extract(endpoints);
  return entry && engine::steadyNow() < entry.mapped().expiresAt ? std::optional(entry.mapped())
                                                                 : std::nullopt;
}

bool RdmaRegistry::expectsKeyFetch(const Address& client) const {
  return offeringHosts_.contains(client.withPort(0));
}

void RdmaRegistry::onRequest(std::unique_ptr<QueuePair> pair, Bytes bytes) {
  using Kind = framed::Request::Kind;
  const std::optional<framed::Request> request = framed::decodeRequest(bytes);
  if (request && request->kind == Kind::kPath) {
    const auto found = byId.find(request->id);
    return found != byId.end() ? found->second->onPath(std::move(pair), *request)
                               : pair->reject(Cause::kNoStream);
  }
  if (!request || (request->kind != Kind::kClaim && request->kind != Kind::kRefusal))
    return pair->reject(Cause::kNoListener);
  const Endpoints endpoints{pair->localAddress().withPort(request->peerPort),
                            pair->peerAddress().withPort(request->ownPort)};
  const auto found = byEndpoints.find(endpoints);
  found != byEndpoints.end() ? found->second->onClaim(std::move(pair), *request)
                             : pair->reject(Cause::kNoStream);
}

}  // namespace sdp::sockets
