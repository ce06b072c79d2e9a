#include "sdp/framed/leave.h"

namespace sdp::framed {
namespace {

constexpr size_t kMostHeldWhileAsking = 16 << 20;
// With no answer on RDMA, a peer that has closed has shown itself by its FIN once TCP has been so quiet.
constexpr Time kQuietTime = std::chrono::milliseconds(100);
constexpr Time kLongestAsking = std::chrono::milliseconds(500);

}  // namespace

void Leave::begin() {
  wanted_ = true;
  if (state_ == State::kJoined) state_ = State::kAsking;
}

void Leave::drain() {
  if (state_ != State::kJoined || isCutOff() || sender_.ended() || receiver_.peerEnded()) return;
  state_ = State::kAsking;
  drains_ = true;
}

bool Leave::onFrame(const Frame& frame, ByteQueue& body) {
  if (frame.type == Frame::Type::kStop) return !std::exchange(peerStoppedAt_, frame.offset);
  if (frame.type == Frame::Type::kHandBack) {
    if (!peerStoppedAt_ || state_ < State::kStopped || std::exchange(gotHandBack_, true)) return false;
    readAhead_ = frame.offset - std::min(frame.offset, sender_.offset());
    returned_.prepend(body);
    return true;
  }
  if (frame.type != Frame::Type::kPlain || !gotHandBack_ || state_ < State::kHandedBack) return false;
  if (handedBack_) receiver_.held().clear();
  peerDrains_ = frame.offset == 1;
  return true;
}

// A frame would draw a reset from a peer that has closed, and so destroy what its kernel still had to
// deliver. So this end asks on RDMA, reads what TCP has meanwhile, and lets the peer send the first Stop.
Time Leave::ask(Time now) {
  if (askedAt_ == kNever) heardAt_ = askedAt_ = now;
  asked_ =
      asked_ || (sender_.path() != nullptr && sender_.path()->connection().sendJoinMessage(Mid::kLeave, 0));
  if (receiver_.hold(kMostHeldWhileAsking) > 0) heardAt_ = now;
  const Time deadline = std::min(heardAt_ + kQuietTime, askedAt_ + kLongestAsking);
  if (now >= deadline) peerAsks_ = true;
  return deadline;
}

void Leave::stop() {
  state_ = State::kStopped;
  sender_.spill();
  frames_.send(Frame::Type::kStop, sender_.offset());
}

void Leave::handBack() {
  ByteQueue& held = receiver_.held();
  if (!held.empty()) context_.tcp.makeRoomToReceive(held.size());
  // A peer that is giving its socket away can't wait for room here. What this end keeps, it reads first.
  handedBack_ = wanted_ || held.size() <= context_.tcp.receiveRoom();
  frames_.send(Frame::Type::kHandBack, receiver_.offset(),
               handedBack_ ? held.pieces() : std::vector<Bytes>{});
  state_ = State::kHandedBack;
}

// Whichever end has sent its FIN can send nothing again, so the stream stays framed, and needs a relay.
bool Leave::isCutOff() const {
  const FrameReader::State input = receiver_.frames().state();
  return input == FrameReader::State::kEnded || input == FrameReader::State::kFailed || context_.failed ||
         (state_ < State::kStopped && context_.tcp.isShutDown());
}

Time Leave::run(Time now) {
  if (state_ == State::kDone || (state_ == State::kJoined && !peerAsks_ && !peerStoppedAt_)) return kNever;
  const Time deadline = state_ == State::kAsking ? ask(now) : kNever;
  if (!isCutOff() && (peerAsks_ || peerStoppedAt_)) step();
  if (isCutOff()) state_ = State::kDone;
  return state_ == State::kAsking ? deadline : kNever;
}

void Leave::step() {
  if (state_ < State::kStopped) stop();
  if (state_ == State::kStopped) {
    receiver_.hold(Receiver::kMostHeld);
    if (!peerStoppedAt_ || receiver_.offset() < *peerStoppedAt_) return;
    handBack();
  }
  receiver_.pump();
  if (state_ == State::kHandedBack && gotHandBack_) {
    // A FIN before the last of these bytes would pass for the end of the stream.
    context_.setResetOnClose(true);
    frames_.send(Frame::Type::kPlain, drains_ && !wanted_ ? 1 : 0);
    sentLastFrame_ = true;
    if (wanted_) context_.tcp.makeRoomToSend(returned_.size());
    frames_.sendPlain(returned_);
    state_ = State::kResent;
  }
  if (state_ == State::kResent && receiver_.mode() == Receiver::Mode::kPlain) state_ = State::kDone;
}

}  // namespace sdp::framed
