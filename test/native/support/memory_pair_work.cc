// The work that a caller posts to an in-memory queue pair, and the rules that it must keep.
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cerrno>

#include "support/memory_pair.h"

namespace sdp::testing {

inline bool MemoryPair::change(const Buffer& buffer, Use from, Use to) {
  Owned* owned = buffer.token < owned_.size() ? &owned_[buffer.token] : nullptr;
  if (!owned || owned->use != from || owned->buffer.data != buffer.data ||
      owned->buffer.size != buffer.size) {
    violate(Rule::kBufferMisuse, "a buffer that the caller does not hold");
    return false;
  }
  owned->use = to;
  // So that ASan catches a caller who looks at a buffer that it has posted.
  if (to == Use::kPosted) ASAN_POISON_MEMORY_REGION(buffer.data, buffer.size);
  return true;
}

Failure MemoryPair::allocate(uint32_t size, Buffer& buffer) {
  if (size == 0 || size > kMaxBufferSize || !events_) {
    violate(Rule::kCallOrder, "allocate before open, or with a size out of range");
    return {Cause::kSystem, EINVAL};
  }
  // The last quarter is kept for small buffers.
  const size_t locked = network_.conditions.lockedBytes;
  if (network_.callFails() || fabric_->bufferBytes_ + size > (size > 4096 ? locked / 4 * 3 : locked))
    return {Cause::kLockedMemory, ENOMEM, "allocate: made to fail"};
  if (freeTokens_.empty()) {
    freeTokens_.push_back(owned_.size());
    owned_.emplace_back();
  }
  buffer = {new std::byte[size], size, freeTokens_.back()};
  freeTokens_.pop_back();
  owned_[buffer.token] = {buffer, Use::kHeld};
  network_.counts_.buffers++;
  network_.counts_.bufferBytes += size;
  fabric_->bufferBytes_ += size;
  return {};
}

void MemoryPair::freeBuffer(Owned& owned) {
  network_.counts_.buffers--;
  network_.counts_.bufferBytes -= owned.buffer.size;
  fabric_->bufferBytes_ -= owned.buffer.size;
  delete[] owned.buffer.data;
  owned.use = Use::kFree;
  freeTokens_.push_back(owned.buffer.token);
}

void MemoryPair::release(Buffer buffer) {
  if (change(buffer, Use::kHeld, Use::kFree)) freeBuffer(owned_[buffer.token]);
}

void MemoryPair::postReceive(Buffer buffer) {
  if (!change(buffer, Use::kHeld, Use::kPosted)) return;
  if (receives_.posted - receives_.raised < kMaxPostedReceives)
    receives_.ring[receives_.posted++ % kMaxPostedReceives].buffer = buffer;
  else if (!broken())
    violate(Rule::kQueueOverflow, "too many receives posted");
}

inline bool MemoryPair::mayPost(const char* what) {
  if (state_ != State::kUp && !broken()) violate(Rule::kCallOrder, what);
  return !broken();
}

MutableBytes MemoryPair::beginSend(uint32_t least, uint32_t wanted) {
  if (room_ || least > 64 || least > wanted || wanted > kMaxBufferSize)
    violate(Rule::kCallOrder, "beginSend twice, or with sizes out of range");
  if (!mayPost("a send before onEstablished")) return {};
  const Conditions& conditions = network_.conditions;
  size_t keptBytes = 0;
  for (const auto& message : kept_) keptBytes += message.size();
  if (sends_.committed - sends_.reaped >= conditions.sendQueue || keptBytes >= mostKept_) {
    sends_.signalled = sends_.committed;
    wantsProgress_ = true;
    return {};
  }
  std::byte* data = nullptr;
  if (peer_) {
    // Checked now, not on arrival: a credit that is good only if the message is slow is no credit.
    auto& theirs = peer_->receives_;
    const Buffer& buffer = theirs.ring[theirs.claimed % kMaxPostedReceives].buffer;
    if (theirs.claimed == theirs.flushed)
      violate(Rule::kNoReceivePosted, "a send with no receive posted");
    else if (buffer.size < wanted)
      violate(Rule::kShortBuffer, "a send larger than the posted buffer");
    if (broken()) return {};
    data = buffer.data;
  } else {
    // Even an empty message's room is not null, which would say that there is none.
    if (network_.nowhere_.size() <= wanted) network_.nowhere_.resize(wanted + 1);
    data = network_.nowhere_.data();
  }
  room_ = network_.random_.percent(conditions.shortRoomPercent) ? network_.random_.between(least, wanted)
                                                                : wanted;
  ASAN_UNPOISON_MEMORY_REGION(data, *room_);
  return {data, *room_};
}

void MemoryPair::commitSend() {
  if (!room_) return violate(Rule::kCallOrder, "commitSend without room");
  Bytes message{network_.nowhere_.data(), *room_};
  if (peer_) {
    Posted& slot = peer_->receives_.ring[peer_->receives_.claimed++ % kMaxPostedReceives];
    slot.length = *room_;
    message = {slot.buffer.data, *room_};
  }
  room_.reset();
  if (keeping_) kept_.emplace_back(message.begin(), message.end());
  if (++sends_.committed - sends_.signalled >= network_.conditions.signalEvery)
    sends_.signalled = sends_.committed;
  network_.totals_.sends++;
  if (network_.tap && !fabric_->death_) network_.tap(*this, message);
}

void MemoryPair::flush() {
  receives_.flushed = receives_.posted;
  sends_.flushed = sends_.committed;
  reads_.flushed = reads_.posted;
  if (network_.conditions.delayed || state_ != State::kUp || !peer_ || reads_.served < reads_.flushed ||
      pathCut()) {
    return settle();
  }
  // All that settle() would do, but quickly enough not to swamp a benchmark of the core.
  deliver(sends_.flushed - sends_.delivered);
  if (std::exchange(sends_.acknowledged, sends_.delivered) != sends_.delivered) fabric_->wake();
}

bool MemoryPair::drained() {
  if (sends_.reaped == sends_.committed) return true;
  sends_.signalled = sends_.committed;
  wantsProgress_ = true;
  return false;
}

void MemoryPair::forEachKeptSend(const std::function<void(Bytes)>& visit) {
  for (const auto& message : kept_) visit(message);
}

std::optional<RemoteRange> MemoryPair::expose(Bytes bytes) {
  if (key_ != 0) violate(Rule::kCallOrder, "two ranges exposed at once");
  if (!mayPost("expose before onEstablished") || network_.callFails()) return {};
  exposed_ = bytes;
  key_ = ++network_.lastKey_;
  network_.counts_.keys++;
  // Not the real address, so that a seed gives the same bytes on the wire in every run.
  return RemoteRange{uint64_t{key_} << 32, key_};
}

void MemoryPair::revoke() {
  if (std::exchange(key_, 0) != 0) network_.counts_.keys--;
}

void MemoryPair::postRead(Buffer into, uint32_t length, RemoteRange from) {
  if (!change(into, Use::kHeld, Use::kPosted) || !mayPost("a Read before onEstablished")) return;
  if (length > into.size) return violate(Rule::kShortBuffer, "a Read larger than its buffer");
  if (reads_.posted - reads_.raised >= std::min<uint32_t>(kMaxReadsInFlight, tuning_.initiatorDepth))
    return violate(Rule::kQueueOverflow, "too many Reads in flight");
  reads_.ring[reads_.posted++ % kMaxReadsInFlight] = {into, length, from};
  network_.totals_.reads++;
}

void MemoryPair::probe() {
  probing_ = peerVanished_ || pathCut();
  settle();
}

}  // namespace sdp::testing
