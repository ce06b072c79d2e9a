#include "sdp/join/leave.h"

namespace sdp::join {

void Leave::begin() {
  paths_.own().set(Position::kLeaving);
  if (state_ == State::kJoined) stop();
  run();
}

void Leave::stop() {
  state_ = State::kStopped;
  writer_.stop();
  paths_.alert();
}

// What there is no memory for is not resent, and the peer keeps its own copy.
void Leave::onHandedBack(Bytes bytes, bool isLast) {
  if (gotHandBack_ || state_ == State::kJoined) return;
  gotHandBack_ = isLast;
  hasRoom_ =
      hasRoom_ &&
      isWithinShare(returned_.size() + bytes.size(), budget_.bytes + bytes.size(), budget_.memoryLimit, 0) &&
      returned_.append(bytes, budget_.memoryLimit);
}

size_t Leave::copyHandBack(size_t offset, MutableBytes out) const {
  return state_ == State::kHandedBack ? reader_.copyCollected(offset, out) : 0;
}

void Leave::run() {
  if (paths_.side() == nullptr || state_ == State::kDone) return;
  if (!paths_.peer().has(Position::kStopped)) return;
  if (state_ == State::kJoined) stop();
  if (state_ == State::kStopped) state_ = State::kCollecting;
  if (state_ == State::kCollecting) {
    const bool collected = reader_.collect(paths_.peer().kernelSent);
    // Collecting may have brought the news that the peer has gone.
    if (!collected || paths_.side() == nullptr) return;
    if (reader_.diverted() > 0) paths_.kernel.makeRoomToReceive(reader_.diverted());
    state_ = State::kHandedBack;
    paths_.side()->handBack();
  }
  Position& own = paths_.own();
  if (gotHandBack_ && !own.has(Position::kResent)) {
    // An end that is giving its socket away can't send anything later.
    own.resent = writer_.resend(returned_, !own.has(Position::kLeaving));
    own.set(Position::kResent);
    paths_.alert();
  }
  if (!own.has(Position::kResent) || !paths_.peer().has(Position::kResent)) return;
  reader_.onResent(paths_.peer().resent);
  state_ = State::kDone;
}

void Leave::onPeerGone() {
  if (state_ == State::kHandedBack) {
    const Position& peer = paths_.peer();
    peer.has(Position::kResent) ? reader_.onResent(peer.resent) : reader_.onResendUnknown();
  }
  returned_.clear();
  if (underWay()) state_ = State::kDone;
}

}  // namespace sdp::join
