// How posted work moves through the in-memory network, and comes back as events.
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "support/memory_pair.h"

namespace sdp::testing {

uint32_t MemoryPair::moves() const {
  if (broken() || fabric_->death_) return 0;
  const bool sending = sends_.delivered < sends_.flushed;
  const bool reading = reads_.served < reads_.flushed;
  uint32_t moves = 0;
  if (setUp_ == Signal::kOnItsWay) moves |= kSignal;
  if (closing_ == Signal::kOnItsWay) moves |= kClose;
  const bool unacknowledged = sends_.acknowledged < sends_.delivered;
  const bool waiting = sending || reading || probing_;
  if (pathCut()) return waiting || unacknowledged ? moves | kTimeOut : moves;
  if (peer_ && sending) moves |= kDeliver;
  if (peer_ && reading) moves |= kRead;
  if (unacknowledged && !network_.conditions.losesAcks) moves |= kAcknowledge;
  if (peerVanished_ && waiting) moves |= kTimeOut;
  return moves;
}

void MemoryPair::settle() {
  if (network_.conditions.delayed || !fabric_) return;
  for (uint32_t next = moves(); next != 0; next = moves()) move(static_cast<Move>(next & -next));
}

void MemoryPair::move(Move move) {
  const auto some = [&](uint64_t count) {
    return network_.conditions.delayed ? network_.random_.between(1, count) : count;
  };
  switch (move) {
    case kDeliver: return deliver(some(sends_.flushed - sends_.delivered));
    case kAcknowledge: sends_.acknowledged += some(sends_.delivered - sends_.acknowledged); break;
    case kRead: serveRead(); break;
    case kSignal: setUp_ = Signal::kArrived; break;
    case kTimeOut: breakWith({Cause::kBroken, ETIMEDOUT}); break;
    case kClose: closing_ = Signal::kArrived; break;
  }
  if (events() != 0) fabric_->wake();
}

void MemoryPair::serveRead() {
  const Posted& read = reads_.ring[reads_.served % kMaxReadsInFlight];
  const uint64_t offset = read.from.address - (uint64_t{peer_->key_} << 32);
  const Bytes source = peer_->exposed_;
  if (peer_->key_ == 0 || read.from.key != peer_->key_)
    return violate(Rule::kBadRead, "a Read with a stale key");
  if (offset > source.size() || read.length > source.size() - offset)
    return violate(Rule::kBadRead, "a Read out of range");
  ASAN_UNPOISON_MEMORY_REGION(read.buffer.data, read.length);
  std::ranges::copy(source.subspan(offset, read.length), read.buffer.data);
  reads_.served++;
}

uint32_t MemoryPair::events() const {
  if (!events_ || state_ == State::kClosed) return 0;
  if (setUp_ == Signal::kArrived) return kSetUp;
  uint32_t events = 0;
  if (state_ == State::kUp) {
    if (receives_.raised < receives_.arrived) events |= kReceived;
    if (reads_.raised < reads_.served) events |= kReadDone;
    if (sends_.reaped < std::min(sends_.acknowledged, sends_.signalled)) events |= kSendsDone;
  }
  return events == 0 && broken() ? uint32_t{kEnded} : events;
}

bool MemoryPair::raise() {
  const Conditions& conditions = network_.conditions;
  uint32_t ready = events();
  if (ready == 0) return false;
  uint32_t left =
      conditions.delayed ? network_.random_.between(1, conditions.pollBatch) : conditions.pollBatch;
  for (; left > 0 && ready != 0; left--, ready = events()) {
    if (conditions.delayed && !std::has_single_bit(ready))
      for (uint32_t skip = network_.random_.below(std::popcount(ready)); skip > 0; skip--) ready &= ready - 1;
    raise(static_cast<Event>(ready & -ready));
  }
  return true;
}

inline void MemoryPair::raise(Event event) {
  const auto handBack = [&](const Buffer& buffer) {
    owned_[buffer.token].use = Use::kHeld;
    ASAN_UNPOISON_MEMORY_REGION(buffer.data, buffer.size);
    return buffer;
  };
  switch (event) {
    case kSetUp:
      setUp_ = Signal::kNone;
      if (state_ == State::kRouting) {
        state_ = State::kRouted;
        return events_->onRouted();
      }
      if (state_ == State::kConnecting && peer_) peer_->signal(peer_->setUp_);
      state_ = State::kUp;
      return events_->onEstablished(privateData_);
    case kReceived: {
      const Posted& slot = receives_.ring[receives_.raised++ % kMaxPostedReceives];
      return events_->onReceive(handBack(slot.buffer), slot.length);
    }
    case kReadDone: return events_->onRead(handBack(reads_.ring[reads_.raised++ % kMaxReadsInFlight].buffer));
    case kSendsDone:
      if (keeping_)
        kept_.erase(kept_.begin(),
                    kept_.end() - static_cast<ptrdiff_t>(sends_.committed - sends_.acknowledged));
      sends_.reaped = sends_.acknowledged;
      if (std::exchange(wantsProgress_, false)) events_->onSendProgress();
      return;
    case kEnded: state_ = State::kClosed; return events_->onClosed(failure_);
  }
}

}  // namespace sdp::testing
