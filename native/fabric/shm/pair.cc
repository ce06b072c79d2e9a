#include "fabric/shm/pair.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "fabric/os/system_failure.h"
#include "fabric/shm/service.h"

namespace sdp::shm {
namespace {

constexpr uint64_t kHasWill = uint64_t{1} << 32;

std::atomic_ref<uint32_t> lengthOf(std::byte* message) {
  return std::atomic_ref(*reinterpret_cast<uint32_t*>(message - kBufferPrefix));
}

Failure violation(const char* what) { return {Cause::kProtocol, EPROTO, what}; }

Failure failureOf(Refusal refusal) {
  switch (refusal) {
    case Refusal::kNone: return {Cause::kBroken, ECONNRESET};
    case Refusal::kBusy:
    case Refusal::kListenerGone: return {Cause::kBusy, ECONNREFUSED};
    case Refusal::kMemoryLimit: return {Cause::kMemoryLimit, ECONNREFUSED, "at the server"};
    case Refusal::kLockedMemory: return {Cause::kLockedMemory, ECONNREFUSED, "at the server"};
    case Refusal::kPortTaken: return {Cause::kSystem, EADDRNOTAVAIL, "another connection has that localPort"};
    default: return {Cause::kNoListener, ECONNREFUSED};
  }
}

}  // namespace

Endpoint toEndpoint(const Address& address) {
  return {address.ip, address.scope, address.port, static_cast<uint8_t>(address.family), 0};
}

Address toAddress(const Endpoint& endpoint) {
  if (endpoint.family == 6) return {Family::kIpv6, endpoint.ip, endpoint.port, endpoint.scope};
  Address address{.port = endpoint.port};
  std::copy_n(&endpoint.ip[12], 4, &address.ip[12]);
  return address;
}

Pair::Pair(std::shared_ptr<Link> link, uint32_t slot, Slot& shared, uint32_t generation, const Address& local,
           const Address& peer)
    : link_(std::move(link)),
      own_(shared.halves[indexOf(link_->side())]),
      theirs_(shared.halves[indexOf(opposite(link_->side()))]),
      progress_{generation},
      local_(local),
      peer_(peer),
      slot_(slot),
      state_(link_->side() == Side::kClient ? State::kRouting : State::kIdle) {
  own_.sent.store(0, std::memory_order_relaxed);
  own_.posted.store(0, std::memory_order_relaxed);
  own_.will.store(0, std::memory_order_relaxed);
}

Pair::~Pair() {
  if (admitted_) link_->service()->releasePeer(peer_);
  const bool peerKnowsOfIt = link_->side() == Side::kServer || progress_.has(Progress::kOpened);
  if (link_->side() == Side::kServer && progress_.flags == 0) progress_.refusal = Refusal::kNoListener;
  if (peerKnowsOfIt && !progress_.has(Progress::kClosed)) publish(Progress::kClosed);
  std::vector<Buffer> posted;
  posted.reserve(postedCount_ - receivedCount_);
  for (uint32_t i = receivedCount_; i != postedCount_; i++) posted.push_back(posted_[i % kMaxPostedReceives]);
  link_->detach(slot_, std::move(posted), peerKnowsOfIt);
}

void Pair::publish(uint32_t flags) {
  progress_.flags |= flags;
  own_.progress.store(progress_.pack(), std::memory_order_release);
  link_->notifyPeer(slot_, own_);
}

Handshake Pair::readHandshake() const {
  Handshake handshake;
  std::memcpy(&handshake, &theirs_.handshake, sizeof handshake);
  // Stops the compiler from reading shared memory again in place of the copy.
  asm volatile("" : : "r"(&handshake) : "memory");
  return handshake;
}

void Pair::admit(const Address& local, const Address& peer) {
  local_ = local;
  peer_ = peer;
  admitted_ = true;
}

Failure Pair::open(QueuePairEvents& events) {
  events_ = &events;
  return {};
}

void Pair::sendHandshake(Bytes privateData) {
  const bool isClient = link_->side() == Side::kClient;
  Handshake handshake{toEndpoint(isClient ? local_ : peer_), toEndpoint(isClient ? peer_ : local_), {}};
  std::ranges::copy(privateData, handshake.privateData.begin());
  own_.handshake = handshake;
  state_ = State::kHandshaking;
  publish(Progress::kOpened);
}

void Pair::connect(Bytes request) {
  if (state_ != State::kIdle) return;
  link_->onRequestSent(slot_);
  sendHandshake(request);
}

void Pair::accept(Bytes reply) {
  if (state_ == State::kIdle) sendHandshake(reply);
  link_->examineLater(slot_);  // the client may have left before there was anyone to tell
}

void Pair::reject(Cause cause) {
  switch (cause) {
    case Cause::kBusy: return refuse(Refusal::kBusy);
    case Cause::kMemoryLimit: return refuse(Refusal::kMemoryLimit);
    case Cause::kLockedMemory: return refuse(Refusal::kLockedMemory);
    default: return refuse(Refusal::kNoListener);
  }
}

void Pair::refuse(Refusal refusal) {
  state_ = State::kClosed;
  progress_.refusal = refusal;
  publish(Progress::kClosed);
}

void Pair::examine(const Progress& theirs, const Failure& linkFailure) {
  if (state_ == State::kClosed || events_ == nullptr) return;
  if (state_ == State::kRouting && !linkFailure) {
    state_ = State::kIdle;
    return events_->onRouted();
  }
  const uint32_t ready = link_->side() == Side::kClient ? Progress::kOpened : Progress::kEstablished;
  if (state_ == State::kHandshaking && theirs.has(ready)) establish();
  if (state_ == State::kEstablished) receive();

  if (failure_) return close(failure_);
  if (theirs.has(Progress::kClosed)) {
    if (theirs.refusal == Refusal::kListenerGone) link_->retire();
    return close(failureOf(state_ == State::kEstablished ? Refusal::kNone : theirs.refusal));
  }
  if (state_ == State::kEstablished && theirs.flags == 0) return close(violation("a slot reused while open"));
  if (!linkFailure) return;
  const uint64_t will = theirs_.will.load(std::memory_order_relaxed);
  const bool died = state_ == State::kEstablished && linkFailure.cause == Cause::kBroken;
  close(linkFailure, died && (will & kHasWill) != 0 ? std::optional<uint32_t>(will) : std::nullopt);
}

void Pair::establish() {
  state_ = State::kEstablished;
  if (link_->side() == Side::kServer) return events_->onEstablished({});
  const Handshake reply = readHandshake();
  if (local_.port == 0) local_.port = reply.client.port;
  publish(Progress::kEstablished);
  events_->onEstablished(reply.privateData);
}

void Pair::postReceive(Buffer buffer) {
  const uint32_t index = postedCount_++ % kMaxPostedReceives;
  posted_[index] = buffer;
  own_.buffers[index].store(PostedBuffer{buffer.token, buffer.size}.pack(), std::memory_order_relaxed);
  own_.posted.store(postedCount_, std::memory_order_release);
}

void Pair::receive() {
  const uint32_t sent = theirs_.sent.load(std::memory_order_acquire);
  if (sent - receivedCount_ > postedCount_ - receivedCount_) {
    return breakOff(violation("more messages than buffers"));
  }
  while (receivedCount_ != sent) {
    const Buffer buffer = posted_[receivedCount_ % kMaxPostedReceives];
    const uint32_t length = lengthOf(buffer.data).load(std::memory_order_relaxed);
    if (length > buffer.size) return breakOff(violation("a message longer than its buffer"));
    receivedCount_++;
    events_->onReceive(buffer, length);
  }
}

MutableBytes Pair::beginSend(uint32_t, uint32_t wanted) {
  if (failure_ || state_ == State::kClosed) return {};
  if (sentCount_ == peerPostedCount_) peerPostedCount_ = theirs_.posted.load(std::memory_order_acquire);
  const PostedBuffer target =
      PostedBuffer::unpack(theirs_.buffers[sentCount_ % kMaxPostedReceives].load(std::memory_order_relaxed));
  const bool fits = wanted <= target.size && target.offset % kCacheLine == 0 &&
                    target.offset % kSegmentSize + kBufferPrefix + wanted <= kSegmentSize;
  if (sentCount_ == peerPostedCount_ || !fits) {
    breakOff(violation("credit for a buffer that is not there"));
    return {};
  }
  std::byte* start = link_->region().at(poolStart(opposite(link_->side())) + target.offset);
  if (start == nullptr) {
    breakOff(systemFailure("mmap"));
    return {};
  }
  lengthOf(start + kBufferPrefix).store(wanted, std::memory_order_relaxed);
  return {start + kBufferPrefix, wanted};
}

// Not held back for flush(): the peer can start on this message while the next is being copied.
void Pair::commitSend() {
  own_.sent.store(++sentCount_, std::memory_order_release);
  link_->notifyPeer(slot_, own_);
}

void Pair::postRead(Buffer into, uint32_t, RemoteRange) {
  release(into);
  breakOff(violation("a Read on shared memory"));
}

void Pair::setWill(std::optional<uint32_t> will) {
  own_.will.store(will ? kHasWill | *will : 0, std::memory_order_relaxed);
}

void Pair::breakOff(Failure failure) {
  if (failure_) return;
  failure_ = std::move(failure);
  link_->examineLater(slot_);
}

void Pair::close(const Failure& failure, std::optional<uint32_t> will) {
  state_ = State::kClosed;
  // The next request in this same poll may ask for the port again.
  if (std::exchange(admitted_, false)) link_->service()->releasePeer(peer_);
  if (progress_.has(Progress::kOpened)) publish(Progress::kClosed);
  events_->onClosed(failure, will);
}

}  // namespace sdp::shm
