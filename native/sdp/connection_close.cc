// The ways in which a connection ends. Each looks to both programs as it would on TCP.
#include <cerrno>
#include <utility>

#include "sdp/connection.h"

namespace sdp {

void Connection::end() {
  endWanted_ = true;
  transmit();
}

void Connection::close() {
  if (state_ != State::kOpen || source_.open()) return abort();
  owner_ = nullptr;
  giveUpAt_ = stack_.now() + settings_.closeTimeout;
  const bool leftUnread = !inbox_.empty() || sink_.open();
  inbox_.clear();
  sink_.onCancel();
  if (leftUnread) resetSoon();
  // Half a write must not pass for a whole stream. With no DisConn, the disconnection is a reset.
  lostBytes_ = writerWaiting_ || holding_;
  endWanted_ = endWanted_ || !(leftUnread || lostBytes_);
  writerWaiting_ = holding_ = false;
  transmit();
  finishIfDone();
  wake();
}

void Connection::abort() {
  owner_ = nullptr;
  inbox_.clear();
  queue_.clear();
  endWanted_ = false;
  resetSoon();
  if (state_ == State::kOpen) updateWill();
  if (state_ != State::kOpen || source_.open()) {
    state_ = State::kClosed;
    dropPair();
  }
  finishIfDone();
  wake();
}

// Bytes already accepted get a moment to leave: TCP, with its larger buffers, would have sent them by now.
void Connection::resetSoon() {
  resetWanted_ = true;
  giveUpAt_ = std::min(giveUpAt_, stack_.now() + settings_.resetTimeout);
}

void Connection::finishIfDone() {
  if (state_ != State::kOpen || !queue_.empty() || (endWanted_ && !endSent_)) return;
  if (!resetWanted_ && !lostBytes_ && !(endSent_ && peerEnded_)) return;
  // Disconnecting discards the sends in flight.
  if (!pair_->drained()) {
    giveUpAt_ = std::min(giveUpAt_, stack_.now() + settings_.closeTimeout);
    return;
  }
  state_ = State::kClosed;
  dropPair();
  wake();
}

void Connection::onClosed(const Failure& failure, std::optional<uint32_t> will) {
  if (state_ == State::kClosed) return;
  // A process that died with nothing unread or unsent has closed in good order, as the kernel would for TCP.
  if (will && wasOpen_ && !sink_.open() && (unackedBytes_ == 0 || !isAfter(lastPayloadSequence_, *will))) {
    peerEnded_ = true;
    unackedBytes_ = 0;
  }
  if (endSent_ && peerEnded_ && failure.error == ECONNRESET) return fail({});
  // TCP learns that a peer has gone for good only from the answer to a write, so the first one succeeds.
  forgiveOneWrite_ =
      peerEnded_ && failure.error == ECONNRESET && unackedBytes_ == 0 && queue_.empty() && !writerWaiting_;
  fail(failure);
}

void Connection::breakOff(const char* violation) {
  stack_.counters().protocolErrors++;
  peerEnded_ = false;
  fail({Cause::kProtocol, EPROTO, violation});
}

// Safe inside a fabric's event: the queue pair goes in the next round.
void Connection::fail(Failure failure) {
  failure_ = std::move(failure);
  state_ = State::kClosed;
  lostBytes_ = lostBytes_ || !queue_.empty();
  queue_.clear();
  wake();
}

int Connection::writeError() const {
  if (state_ == State::kOpen || forgiveOneWrite_) return 0;
  const bool resetAfterEnd = peerEnded_ && failure_.error == ECONNRESET;
  return failure_ && !resetAfterEnd ? failure_.error : EPIPE;
}

void Connection::dropPair() {
  if (!pair_) return;
  inbox_.spill();
  ring_.close();
  sink_.close();
  source_ = {};
  pair_.reset();
}

bool Connection::hasUnsent() {
  return state_ == State::kOpen && (!queue_.empty() || (endWanted_ && !endSent_) || !pair_->drained());
}

void Connection::setHolding(bool holding) {
  holding_ = holding;
  if (state_ == State::kOpen) updateWill();
}

// The will is the last message that the program has read, and there is none while anything is unsent.
void Connection::updateWill() {
  const bool orderly = inbox_.empty() && queue_.empty() && !writerWaiting_ && !holding_ && !sink_.open() &&
                       !resetWanted_ && !lostBytes_;
  const uint64_t will = orderly ? credits_.lastReceived() : kNoWill;
  if (std::exchange(will_, will) != will)
    pair_->setWill(orderly ? std::optional<uint32_t>(will) : std::nullopt);
}

}  // namespace sdp
