#include "fabric/shm/pair.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "fabric/os/system_failure.h"
#include "fabric/shm/listener_state.h"

namespace sdp::shm {
namespace {

constexpr uint64_t kHasReadMark = uint64_t{1} << 32;

Failure failureOf(Refusal refusal) {
  switch (refusal) {
    case Refusal::kNone: return {Cause::kBroken, ECONNRESET};
    case Refusal::kBusy:
    case Refusal::kListenerGone: return {Cause::kBusy, ECONNREFUSED};
    case Refusal::kMemoryLimit: return {Cause::kMemoryLimit, ECONNREFUSED, "at the server"};
    case Refusal::kLockedMemory: return {Cause::kLockedMemory, ECONNREFUSED, "at the server"};
    case Refusal::kPortTaken: return localPortTaken();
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
      inbound_(*link_, slot, own_),
      slot_(slot),
      state_(link_->side() == Side::kClient ? State::kRouting : State::kIdle) {
  own_.sent.store(0, std::memory_order_relaxed);
  own_.posted.store(0, std::memory_order_relaxed);
  own_.readMark.store(0, std::memory_order_relaxed);
}

Pair::~Pair() {
  if (admitted_) link_->listenerState()->releasePeer(peer_);
  const bool peerKnowsOfIt = link_->side() == Side::kServer || progress_.has(Progress::kOpened);
  if (link_->side() == Side::kServer && progress_.flags == 0) progress_.refusal = Refusal::kNoListener;
  if (peerKnowsOfIt && !progress_.has(Progress::kClosed)) publish(Progress::kClosed);
  link_->detach(slot_, inbound_.postedTokens(), std::move(port_), peerKnowsOfIt);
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

void Pair::holdPort(std::unique_ptr<ClientPorts::Lease> port, Descriptor addressClaim) {
  port_ = std::move(port);
  addressClaim_ = std::move(addressClaim);
}

void Pair::admit(const Address& local, const Address& peer, std::unique_ptr<ClientPorts::Lease> port) {
  port_ = std::move(port);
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
  if (link_->region().faulted()) return close(noSharedMemory());
  if (state_ == State::kRouting && !linkFailure) {
    state_ = State::kIdle;
    return events_->onRouted();
  }
  const uint32_t ready = link_->side() == Side::kClient ? Progress::kOpened : Progress::kEstablished;
  if (state_ == State::kHandshaking && theirs.has(ready)) establish();
  if (state_ == State::kEstablished) receive();

  if (link_->region().faulted()) return close(noSharedMemory());
  if (failure_) return close(failure_);
  if (theirs.has(Progress::kClosed)) {
    if (theirs.refusal == Refusal::kListenerGone) link_->retire();
    // An older server picks ports for other clients without reserving them. The next dial has another port.
    if (theirs.refusal == Refusal::kPortTaken && port_ && state_ != State::kEstablished) {
      return close({Cause::kBusy, EADDRNOTAVAIL});
    }
    return close(failureOf(state_ == State::kEstablished ? Refusal::kNone : theirs.refusal));
  }
  if (state_ == State::kEstablished && theirs.flags == 0) return close(violation("a slot reused while open"));
  if (!linkFailure) return;
  const uint64_t readMark = theirs_.readMark.load(std::memory_order_relaxed);
  const bool died = state_ == State::kEstablished && linkFailure.cause == Cause::kBroken;
  close(linkFailure,
        died && (readMark & kHasReadMark) != 0 ? std::optional<uint32_t>(readMark) : std::nullopt);
}

void Pair::establish() {
  state_ = State::kEstablished;
  if (port_) port_->markSeenByServer();
  if (link_->side() == Side::kServer) return events_->onEstablished({});
  const Handshake reply = readHandshake();
  if (local_.port == 0) local_.port = reply.client.port;
  publish(Progress::kEstablished);
  events_->onEstablished(reply.privateData);
}

void Pair::receive() {
  const uint32_t sent = theirs_.sent.load(std::memory_order_acquire);
  if (!inbound_.admits(sent)) return fail(violation("more messages than buffers"));
  while (inbound_.behind(sent)) {
    Buffer buffer;
    uint32_t length = 0;
    if (Failure failure = inbound_.take(buffer, length)) return fail(std::move(failure));
    if (link_->region().faulted()) return release(buffer);
    events_->onReceive(buffer, length);
  }
}

MutableBytes Pair::beginSend(uint32_t, uint32_t wanted) {
  if (failure_ || state_ == State::kClosed || link_->region().faulted()) return {};
  if (sentCount_ == peerPostedCount_) peerPostedCount_ = theirs_.posted.load(std::memory_order_acquire);
  const PostedBuffer target =
      PostedBuffer::unpack(theirs_.buffers[sentCount_ % kMaxPostedReceives].load(std::memory_order_relaxed));
  const bool viaArena = wanted > target.size && link_->peerHasArena();
  const uint32_t inPlace = viaArena ? std::min(wanted, kStubSize) : wanted;
  const bool fits = inPlace <= target.size && target.offset % kCacheLine == 0 &&
                    target.offset % kSegmentSize + kBufferPrefix + inPlace <= kSegmentSize;
  if (sentCount_ == peerPostedCount_ || !fits) {
    fail(violation("credit for a buffer that is not there"));
    return {};
  }
  std::byte* start = link_->region().at(poolStart(opposite(link_->side())) + target.offset);
  if (start == nullptr) {
    fail(systemFailure("mmap"));
    return {};
  }
  if (viaArena) {
    const Arena::Room room = link_->roomQueue().take(slot_, turn_, wanted);
    if (room.size > 0) Prefix{room.size, true, room.offset}.store(start + kBufferPrefix);
    if (!room.hopeless) return {room.message, room.size};
    // Slow, but it keeps the connection moving.
    wanted = std::min(wanted, kStubSize);
  }
  Prefix{wanted}.store(start + kBufferPrefix);
  return {start + kBufferPrefix, wanted};
}

void Pair::onRoom() {
  turn_ = {};
  if (state_ == State::kEstablished) events_->onSendProgress();
}

// Not held back for flush(): the peer can start on this message while the next is being copied.
void Pair::commitSend() {
  // Keeps the compiler from moving the check ahead of the copy, during which the SIGBUS handler may have run.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (link_->region().faulted()) return link_->shutDownIfFaulted();
  own_.sent.store(++sentCount_, std::memory_order_release);
  link_->notifyPeer(slot_, own_);
}

void Pair::postRead(Buffer into, uint32_t, RemoteRange) {
  release(into);
  fail(violation("a Read on shared memory"));
}

void Pair::setReadMark(std::optional<uint32_t> readMark) {
  if (!link_->isUp()) return;
  own_.readMark.store(readMark ? kHasReadMark | *readMark : 0, std::memory_order_relaxed);
}

void Pair::fail(Failure failure) {
  if (failure_) return;
  failure_ = std::move(failure);
  link_->examineLater(slot_);
}

void Pair::close(const Failure& failure, std::optional<uint32_t> readMark) {
  state_ = State::kClosed;
  // The next request in this same poll may ask for the port again.
  if (std::exchange(admitted_, false)) link_->listenerState()->releasePeer(peer_);
  if (progress_.has(Progress::kOpened)) publish(Progress::kClosed);
  events_->onClosed(failure, readMark);
}

}  // namespace sdp::shm
