// How an in-memory queue pair begins and ends.
#include <algorithm>
#include <cerrno>

#include "support/memory_pair.h"

namespace sdp::testing {

MemoryPair::MemoryPair(MemoryFabric& fabric, const DialOptions& options, const Address& local,
                       QueuePairEvents& events)
    : network_(fabric.network_),
      fabric_(&fabric),
      events_(&events),
      state_(State::kRouting),
      local_(local),
      remote_(options.peer),
      tuning_(options.tuning) {
  tuning_.responderResources = std::min(tuning_.responderResources, network_.conditions.readDepth);
  tuning_.initiatorDepth = std::min(tuning_.initiatorDepth, network_.conditions.readDepth);
  network_.counts_.pairs++;
  network_.pairs_.push_back(this);
  fabric.pairs_.push_back(this);
  signal(setUp_);
}

MemoryPair::MemoryPair(MemoryPair& dialler, Bytes request)
    : network_(dialler.network_),
      peer_(&dialler),
      state_(State::kRequested),
      local_(dialler.remote_),
      remote_(dialler.local_),
      privateData_(request.begin(), request.end()) {
  privateData_.resize(kMaxRequestData);
  network_.counts_.pairs++;
}

MemoryPair::~MemoryPair() {
  if (fabric_ && fabric_->raising_ && !fabric_->death_ && fabric_->justHanded_ != this)
    violate(Rule::kCallOrder, "a handler destroyed a queue pair");
  leave(Death::kDisconnected);
  revoke();
  for (Owned& owned : owned_) {
    if (owned.use == Use::kHeld) violate(Rule::kLeak, "a buffer was not released before its queue pair");
    if (owned.use != Use::kFree) freeBuffer(owned);
  }
  if (fabric_) std::erase(fabric_->pairs_, this);
  std::erase(network_.pairs_, this);
  network_.counts_.pairs--;
}

void MemoryPair::arrive(const MemoryListener& listener) {
  fabric_ = &listener.fabric;
  network_.pairs_.push_back(this);
  fabric_->pairs_.push_back(this);
}

void MemoryPair::connect(Bytes request) {
  if (broken()) return;
  if (state_ != State::kRouted) return violate(Rule::kCallOrder, "connect, but not once after onRouted");
  if (request.size() > kMaxRequestData) return violate(Rule::kCallOrder, "too much private data");
  state_ = State::kConnecting;
  receives_.flushed = receives_.posted;
  network_.totals_.requests++;
  if (network_.requestTap) network_.requestTap(*this, request);
  if (fabric_->death_) return;
  peer_ = network_.requests_.emplace_back(std::make_unique<MemoryPair>(*this, request)).get();
  if (!network_.conditions.delayed) network_.deliverRequest(network_.requests_.size() - 1);
}

Failure MemoryPair::open(QueuePairEvents& events, const Tuning& tuning) {
  if (state_ != State::kRequested) violate(Rule::kCallOrder, "open, but not on a new request");
  if (network_.callFails()) return {Cause::kSystem, ENOMEM, "open: made to fail"};
  // As rdma_create_qp does for a request that its sender has abandoned.
  if (!peer_ && network_.conditions.delayed && network_.random_.percent(50))
    return {Cause::kStaleRequest, EINVAL};
  state_ = State::kOpen;
  tuning_ = tuning;
  events_ = &events;
  return {};
}

void MemoryPair::accept(Bytes reply) {
  if (broken()) return;
  if (state_ != State::kOpen) return violate(Rule::kCallOrder, "accept, but not once after open");
  if (reply.size() > kMaxReplyData) return violate(Rule::kCallOrder, "too much private data");
  state_ = State::kAccepted;
  receives_.flushed = receives_.posted;
  if (!peer_) return;
  Tuning& theirs = peer_->tuning_;
  tuning_.retryCount = theirs.retryCount;
  std::swap(tuning_.rnrRetryCount, theirs.rnrRetryCount);
  theirs.initiatorDepth = tuning_.responderResources =
      std::min(tuning_.responderResources, theirs.initiatorDepth);
  theirs.responderResources = tuning_.initiatorDepth =
      std::min(tuning_.initiatorDepth, theirs.responderResources);
  peer_->privateData_.assign(reply.begin(), reply.end());
  peer_->privateData_.resize(kMaxReplyData);
  peer_->signal(peer_->setUp_);
}

void MemoryPair::reject(Cause cause) {
  // Only a dialler on shared memory has anyone to tell.
  if (state_ == State::kRouted) return;
  if (state_ != State::kRequested && state_ != State::kOpen && !broken())
    return violate(Rule::kCallOrder, "reject, but not on a request");
  const bool told = cause == Cause::kBusy || cause == Cause::kMemoryLimit || cause == Cause::kLockedMemory ||
                    cause == Cause::kNoStream || cause == Cause::kUnproven;
  if (peer_ && !pathCut()) peer_->closeWith({told ? cause : Cause::kNoListener, ECONNREFUSED});
  leave(Death::kDisconnected);
  state_ = State::kClosed;
  closing_ = Signal::kArrived;
}

void MemoryPair::signal(Signal& which) {
  which = network_.conditions.delayed ? Signal::kOnItsWay : Signal::kArrived;
  if (fabric_) fabric_->wake();
}

void MemoryPair::closeWith(Failure failure) {
  if (closing_ != Signal::kNone) return;
  failure_ = std::move(failure);
  signal(closing_);
}

void MemoryPair::breakWith(Failure failure) {
  closeWith(std::move(failure));
  closing_ = Signal::kArrived;
  leave(Death::kDisconnected);
}

void MemoryPair::setEvents(QueuePairEvents& events) {
  if (fabric_->raising_) violate(Rule::kCallOrder, "a handler changed a queue pair's events");
  events_ = &events;
}

void MemoryPair::leave(Death how) {
  if (!peer_) return;
  if (pathCut()) how = Death::kVanished;
  const uint64_t inFlight = pathCut() ? 0 : sends_.flushed - sends_.delivered;
  deliver(network_.random_.below(inFlight + 1));
  MemoryPair& peer = *std::exchange(peer_, nullptr);
  peer.peer_ = nullptr;
  // The connection manager says nothing of a dialler that gave up before its request was answered.
  const bool unheard = peer.state_ == State::kRequested && network_.conditions.delayed;
  if (how == Death::kVanished || (unheard && network_.random_.percent(50))) {
    peer.peerVanished_ = true;
    peer.settle();
  } else if (peer.state_ == State::kConnecting && peer.setUp_ == Signal::kNone) {
    peer.closeWith({Cause::kNoListener, ECONNREFUSED});
  } else {
    peer.closeWith({Cause::kBroken, ECONNRESET});
  }
}

void MemoryPair::violate(Rule rule, const char* what) {
  network_.violations_.push_back({rule, what, local_, remote_});
  leave(Death::kDisconnected);
  closeWith({Cause::kBroken, ECONNRESET, what});
  closing_ = Signal::kArrived;
}

}  // namespace sdp::testing
