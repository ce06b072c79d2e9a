#include "socket/stream.h"

#include "socket/hand_over_mark.h"

namespace sdp::sockets {
namespace {

using Joined = join::JoinedStream::State;

// How long the program waits for a peer to take back its bytes. Only a stopped process takes so long.
constexpr Time kLongestLeave = std::chrono::seconds(1);

Failure passedOn() { return {Cause::kPassedOn, ECONNREFUSED}; }

}  // namespace

// The program's calls.

void Stream::close() {
  if (gaveAway_ && otherHolders_ == 1 && state_ == State::kLeft) setMark(socket(), HandOverMark::kReleased);
  if (joined_) joined_->close();
  unwatchKernel();
  if (!joined_ || joined_->owed() == 0 || !kernel_.keep() || !watchKernel()) return finish();
  state_ = State::kLingering;
  dismissOwner();
}

void Stream::leave(Sharing sharing) {
  gaveAway_ = true;
  if (sharing == Sharing::kOther) otherHolders_ = 2;
  if (joined_) joined_->leave();
  if (meeting_ != nullptr) std::exchange(meeting_, nullptr)->cancel();
  leaveDeadline_ = std::min(leaveDeadline_, engine::steadyNow() + kLongestLeave);
  wake();
}

void Stream::onPassed() {
  otherHolders_ = std::min(otherHolders_ + 1, 2U);
  if (joined_) joined_->setMayRejoin(otherHolders_ == 1);
  wake();
}

// Its turn in a round.

void Stream::run(Time now) {
  if (joined_) {
    wakeAt(joined_->run(now));
    const join::JoinedStream::KernelWaits waits = joined_->kernelWaits();
    if ((waits.readable || waits.writable) && !watchKernel()) kernel_.reset();
    followJoinedStream();
  }
  if (state_ == State::kFinished) return;
  // As with TCP, bytes that come for a closed socket reset it: their writer might never read otherwise.
  if (state_ == State::kLingering && (joined_->owed() == 0 || kernel_.unread() > 0)) return finish();
  if (isLeaving()) {
    const bool underWay = joined_ && joined_->state() == Joined::kLeaving;
    (underWay && now < leaveDeadline_) ? wakeAt(leaveDeadline_) : finishLeaving();
  }
  if (state_ == State::kRelaying) runRelay();
  if (state_ == State::kLeft && !isLeaving()) afterLeft();
}

void Stream::followJoinedStream() {
  const Connection& connection = joined_->connection();
  if (state_ == State::kJoining && connection.wasOpen()) {
    state_ = State::kJoined;
    kernel_.setAcknowledgeAtOnce(true);
    tell(Event::kJoined);
  }
  if (state_ == State::kJoined && std::exchange(resizes_, connection.resizes()) != resizes_)
    tell(Event::kResized);
  if (state_ <= State::kJoined && joined_->state() == Joined::kLeft) {
    tell(state_ == State::kJoined ? Event::kLeft : Event::kDeclined, passedOn());
    state_ = State::kLeft;
  }
  if (state_ == State::kJoining && joined_->state() == Joined::kDeclined && !isLeaving()) {
    const Failure hungUp{accepted_ ? Cause::kClientUsedTcp : Cause::kNoListener, ECONNREFUSED};
    onMeetingFailed(connection.failure().cause == Cause::kBroken ? hungUp : connection.failure());
  }
}

void Stream::finishLeaving() {
  leaveDeadline_ = kNever;
  if (state_ <= State::kJoined) tell(state_ == State::kJoined ? Event::kLeft : Event::kDeclined, passedOn());
  const bool wasOnSdp = state_ == State::kJoined || state_ == State::kLeft;
  if (joined_ && !joined_->allInKernel()) {
    // The new holder must not take the rest of the stream for the whole.
    if (!startRelay()) kernel_.reset();
  } else if (wasOnSdp && !joined_->peerGone() && otherHolders_ < 2) {
    state_ = State::kLeft;
    setMark(socket(), HandOverMark::kLeftSdp);
    return owner_->onLeft();
  } else {
    setMark(socket(), HandOverMark::kNone);
  }
  if (state_ == State::kRelaying) runRelay();
  if (state_ == State::kRelaying) return dismissOwner();
  if (state_ != State::kFinished) finish();
}

bool Stream::startRelay() {
  unwatchKernel();
  auto relay = std::make_unique<Relay>(process_.engine().control(), *joined_);
  const Descriptor substitute = relay->open(socket(), *this);
  if (!substitute || !kernel_.keep() || !watchKernel() || !owner_->substitute(substitute)) return false;
  relay_ = std::move(relay);
  state_ = State::kRelaying;
  return true;
}

void Stream::runRelay() {
  const Relay::Progress progress = relay_->run();
  if (progress == Relay::Progress::kMoreToDo) wake();
  // If this process dies before the new holder has finished, the peer must not take the stream for whole.
  kernel_.setResetOnClose(progress == Relay::Progress::kReset || !relay_->hasSentEnd() ||
                          joined_->owed() > 0 || joined_->broken());
  if (progress < Relay::Progress::kFinished) return;
  relay_.reset();
  joined_->close();
  state_ = State::kLingering;
  if (joined_->owed() == 0 || progress == Relay::Progress::kReset) return finish();
  dismissOwner();
}

// The end that passed its socket on keeps the queue pair until it closes its descriptor. Only then does the
// other end know that nobody will write past the hooks of the new holder.
void Stream::afterLeft() {
  kernel_.setAcknowledgeAtOnce(false);
  if (!joined_->allInKernel() || (!joined_->peerGone() && otherHolders_ < 2)) return;
  if (gaveAway_ || !joined_->peerMayRejoin()) return finish();
  unwatchKernel();
  joined_.reset();
  state_ = State::kMeeting;
  awaitsRelease_ = false;
  if (rejoin()) finish();
}

// Its ways out.

bool Stream::watchKernel() {
  watchingKernel_ = watchingKernel_ || process_.engine().control().watchChanges(socket(), *this);
  return watchingKernel_;
}

void Stream::unwatchKernel() {
  if (std::exchange(watchingKernel_, false)) process_.engine().control().forget(socket());
}

void Stream::onReadinessChanged() {
  if (owner_ != nullptr) owner_->onReadinessChanged();
}

void Stream::tell(Event event, const Failure& why) {
  if (owner_ != nullptr) owner_->onEvent(event, why);
}

void Stream::dismissOwner() {
  leaveDeadline_ = kNever;
  if (owner_ != nullptr) std::exchange(owner_, nullptr)->onFinished();
}

void Stream::finish() {
  state_ = State::kFinished;
  if (meeting_ != nullptr) std::exchange(meeting_, nullptr)->cancel();
  unwatchKernel();
  relay_.reset();
  joined_.reset();
  dismissOwner();
  retire();
}

}  // namespace sdp::sockets
