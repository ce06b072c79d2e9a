#include "fabric/shm/pair.h"

#include <algorithm>
#include <cstring>

#include "fabric/shm/link.h"

namespace sdp::shm {
namespace {

using Type = ControlMessage::Type;

// A Buffer's token says where its message lies: nowhere, in a cell of the link's, or in one of the peer's
// segments, whose index is added.
constexpr uint32_t kEmpty = 0;
constexpr uint32_t kInCell = 1;
constexpr uint32_t kInSegment = 2;

constinit const Position kNoPeer;

// The bytes lie in the sender's cache. They travel while the message is decoded and the program is told.
void prefetch(Bytes bytes) {
  constexpr size_t kMostPrefetched = 24 * kCacheLine;
  for (size_t at = 0; at < std::min(bytes.size(), kMostPrefetched); at += kCacheLine)
    __builtin_prefetch(&bytes[at]);
}

}  // namespace

Pair::Pair(std::shared_ptr<Link> link, uint32_t id, uint64_t ticket, Descriptor proof)
    : link_(std::move(link)),
      id_(id),
      slot_(link_->slot(id)),
      peer_(&kNoPeer),
      ticket_(ticket),
      proof_(std::move(proof)),
      state_(State::kNew) {}

Pair::Pair(std::shared_ptr<Link> link, uint32_t id)
    : link_(std::move(link)),
      id_(id),
      slot_(link_->slot(id)),
      peer_(&link_->peerSlot(id).position),
      state_(State::kRequested) {}

Pair::~Pair() {
  reject(Cause::kNoListener);
  detachSideChannel();
  link_->close(id_);
}

void Pair::connect(Bytes request) {
  if (state_ != State::kNew) return;
  state_ = State::kDialing;
  ControlMessage message{.type = Type::kOpen, .from = id_, .value = ticket_};
  message.setData(request);
  link_->send(message, std::move(proof_));
}

Failure Pair::open(QueuePairEvents& events, const Tuning& /*tuning*/) {
  events_ = &events;
  return state_ == State::kRequested ? Failure{} : Failure{Cause::kBroken, ECONNRESET};
}

void Pair::accept(Bytes reply) {
  if (state_ != State::kRequested) return;
  state_ = State::kAccepted;
  ControlMessage message{.type = Type::kAccept, .from = id_, .to = link_->peerId(id_)};
  message.setData(reply);
  link_->send(message);
  link_->callBack(id_);
}

// Before connect(), the dialling end can say no too. The peer would otherwise go on waiting for its kOpen.
void Pair::reject(Cause cause) {
  if (state_ == State::kNew) {
    link_->send({.type = Type::kRefusal, .cause = cause, .value = ticket_});
  } else if (state_ == State::kRequested) {
    link_->send({.type = Type::kReject, .cause = cause, .to = link_->peerId(id_)});
  } else {
    return;
  }
  state_ = State::kClosed;
  link_->forgetPeer(id_);
}

void Pair::onAccepted(Bytes reply) {
  if (state_ != State::kDialing) return;
  state_ = State::kEstablished;
  peer_ = &link_->peerSlot(id_).position;
  events_->onEstablished(reply);
}

void Pair::announceEstablished() {
  if (state_ != State::kAccepted) return;
  state_ = State::kEstablished;
  events_->onEstablished({});
}

Failure Pair::allocate(uint32_t size, Buffer& buffer) {
  buffer = {nullptr, size, kEmpty};
  return {};
}

[[gnu::hot]] void Pair::discardMessage(Buffer& buffer) {
  if (buffer.token == kInCell) link_->freeCell(buffer.data);
  if (buffer.token >= kInSegment) {
    link_->memory().release(buffer.token - kInSegment);
    slot_.released.store(++released_, std::memory_order_release);
  }
  buffer = {nullptr, buffer.size, kEmpty};
}

[[gnu::hot]] void Pair::postReceive(Buffer buffer) {
  discardMessage(buffer);
  postedSizes_[posted_++ % kMaxPostedReceives] = buffer.size;
}

void Pair::onMessage(const Entry& entry, Entry::Kind kind) {
  onRoom();
  if (state_ == State::kClosed) return;
  const uint32_t length = readOnce(entry.length);
  Buffer buffer{nullptr, postedSizes_[used_ % kMaxPostedReceives], kInCell};
  if (state_ != State::kEstablished || used_ == posted_ || length > buffer.size)
    return onClosed({Cause::kProtocol, EPROTO, "a message for which no buffer was posted"});
  if (kind == Entry::Kind::kBlock) {
    const uint32_t segment = readOnce(entry.block.segment);
    buffer.data = link_->memory().acquire(segment, readOnce(entry.block.offset), length);
    buffer.token = kInSegment + segment;
    if (buffer.data != nullptr) prefetch({buffer.data, length});
  } else if (length <= kInlineSize) {
    // The ring moves on, while the message may stay unread for long.
    buffer.data = link_->allocateCell();
    std::memcpy(buffer.data, entry.bytes.data(), kInlineSize);
  }
  if (buffer.data == nullptr) return onClosed({Cause::kProtocol, EPROTO, "a message outside shared memory"});
  used_++;
  events_->onReceive(buffer, length);
}

[[gnu::hot]] MutableBytes Pair::beginSend(uint32_t /*least*/, uint32_t wanted) {
  if (!connected()) return {};
  const MutableBytes room = link_->beginMessage(id_, wanted);
  starved_ = starved_ || room.empty();
  return room;
}

void Pair::copyBulk(MutableBytes to, Bytes from) { shm::copyBulk(link_->copyPolicy(), to, from); }
[[gnu::hot]] void Pair::commitSend() { link_->commitMessage(); }
[[gnu::hot]] void Pair::flush() { link_->flush(); }

// Memory comes free with no event. So a pair that found none tries again whenever it has other news.
[[gnu::hot]] void Pair::onRoom() {
  announceEstablished();
  if (std::exchange(starved_, false) && connected()) events_->onSendProgress();
}

bool Pair::requestMemory(size_t size) { return connected() && link_->requestMemory(id_, size); }
bool Pair::awaitsMemory() const { return connected() && link_->memory().awaitsAnswer(); }

void Pair::refresh() {
  link_->poll();
  onRoom();
}

void Pair::nudge() {
  if (connected()) link_->signal(id_, Entry::Kind::kNudge);
}

void Pair::alert() {
  if (connected()) link_->send({.type = Type::kAlert, .to = link_->peerId(id_)});
}

void Pair::onNudge() {
  onRoom();
  if (sideEvents_ != nullptr && connected()) sideEvents_->onNudge();
}

void Pair::handBack() {
  if (connected()) link_->beginHandBack(id_);
}

size_t Pair::copyHandBack(size_t offset, MutableBytes out) {
  return sideEvents_ != nullptr ? sideEvents_->copyHandBack(offset, out) : 0;
}

void Pair::onHandedBack(Bytes bytes, bool isLast) {
  if (sideEvents_ != nullptr && connected()) sideEvents_->onHandedBack(bytes, isLast);
}

void Pair::detachSideChannel() {
  if (sideEvents_ != nullptr) std::exchange(sideEvents_, nullptr)->onDetached();
}

void Pair::onClosed(const Failure& failure) {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  if (events_ != nullptr) events_->onClosed(failure);
  detachSideChannel();
}

}  // namespace sdp::shm
