#include "socket/hand_over_mark.h"
#include "socket/stream.h"

namespace sdp::sockets {
namespace {

// How long the program waits for a peer to take back its bytes. On one host, only a stopped process takes so
// long. Between hosts the bytes cross the network twice, so the wait goes on while they move.
constexpr Time kLongestLocalLeave = std::chrono::seconds(1);
// Another user's may do so on purpose.
constexpr Time kLongestOtherUsersLeave = std::chrono::milliseconds(200);
constexpr Time kLongestQuietLeave = std::chrono::seconds(5);
constexpr Time kLongestRemoteLeave = std::chrono::seconds(60);

}  // namespace

void Stream::leave(Sharing sharing) {
  gaveAway_ = true;
  if (sharing == Sharing::kOther) otherHolders_ = 2;
  if (keptError_ != 0 && diversion_ && diversion_->putBackError(keptError_)) keptError_ = 0;
  if (diversion_) diversion_->leave();
  if (meeting_ != nullptr) std::exchange(meeting_, nullptr)->cancel();
  const Time now = engine::steadyNow();
  if (!leave_) leave_ = {now + longestLeave(), now + kLongestQuietLeave};
  wake();
}

Time Stream::longestLeave() const {
  if (isOnRdma_) return kLongestRemoteLeave;
  if (!otherUser_) return kLongestLocalLeave;
  return process_.wasStalledBy(*otherUser_) ? Time::zero() : kLongestOtherUsersLeave;
}

void Stream::giveWay() {
  if (!mayGiveWay_ || isLeaving()) return;
  if (state_ == State::kJoined) diversion_->drain();
  wake();
  if (meeting_ == nullptr) return;
  meeting_->cancel();
  onMeetingFailed({Cause::kGaveWay, ECONNREFUSED});
}

void Stream::onPassed() {
  otherHolders_ = std::min(otherHolders_ + 1, 2U);
  if (diversion_) diversion_->setMayRejoin(otherHolders_ == 1);
  wake();
}

void Stream::runLeave(Time now) {
  const uint64_t progress = kernel_.sent() + kernel_.received();
  if (std::exchange(leave_->progress, progress) != progress) leave_->quietEnd = now + kLongestQuietLeave;
  const Time end = std::min(leave_->latestEnd, leave_->quietEnd);
  const bool underWay = diversion_ && diversion_->state() == join::Diversion::State::kLeaving;
  if (underWay && now < end) return wakeAt(end);
  if (underWay && otherUser_) process_.onStalledBy(*otherUser_);
  finishLeaving();
}

void Stream::tellOfLeave() {
  const Cause whyDrained = process_.reclaimer().isCaptured() ? Cause::kCaptured : Cause::kGaveWay;
  const Cause cause = diversion_ && diversion_->hasDrained() && !gaveAway_ ? whyDrained : Cause::kPassedOn;
  tell(state_ == State::kJoined ? Event::kLeft : Event::kDeclined, {cause, ECONNREFUSED});
}

void Stream::finishLeaving() {
  leave_.reset();
  if (state_ <= State::kJoined) tellOfLeave();
  const bool wasOnSdp = state_ == State::kJoined || state_ == State::kLeft;
  if (diversion_ && !diversion_->allInKernel()) {
    // The new holder must not take the rest of the stream for the whole.
    if (!startRelay()) kernel_.reset();
  } else if (wasOnSdp && !diversion_->peerClosed() && !diversion_->hasDrained() && otherHolders_ < 2) {
    state_ = State::kLeft;
    markLeft(socket(), diversion_->rejoinTicket());
    return owner_->onLeft();
  } else {
    passOnRefusal();
    setMark(socket(), HandOverMark::kPlainAgain);
  }
  if (state_ == State::kRelaying) runRelay(engine::steadyNow());
  if (state_ == State::kRelaying) return dismissOwner();
  if (state_ != State::kFinished && state_ != State::kLingering) finish();
}

// The kernel never saw the bytes that the peer left unread, and so would take another write.
void Stream::passOnRefusal() {
  if (diversion_ && diversion_->peerClosed() && diversion_->refusesWrites()) kernel_.shutDown();
}

bool Stream::startRelay() {
  unwatchKernel();
  auto relay = std::make_unique<Relay>(process_.engine().control(), *diversion_);
  const Descriptor substitute = relay->open(socket(), *this);
  if (!substitute || !kernel_.keep() || !watchKernel() || !owner_->substitute(substitute)) return false;
  if (diversion_->refusesWrites() || kernel_.isOver()) OsSocket(substitute.get()).shutDown();
  relay_ = std::move(relay);
  state_ = State::kRelaying;
  return true;
}

void Stream::runRelay(Time now) {
  insideRelay_ = true;
  const Relay::Progress progress = relay_->run();
  insideRelay_ = false;
  if (progress == Relay::Progress::kMoreToDo) wake();
  // If this process dies before the new holder has finished, the peer must not take the stream for whole.
  kernel_.insistOnReset(progress == Relay::Progress::kReset || !relay_->hasSentEnd());
  wakeAt(diversion_->run(now));
  if (progress < Relay::Progress::kFinished) return;
  relay_.reset();
  diversion_->close();
  state_ = State::kLingering;
  if (!diversion_->mustLinger() || progress == Relay::Progress::kReset) return finish();
  dismissOwner();
}

// An end that has passed its socket on stays until its close, which lets the new holder join.
void Stream::afterLeft() {
  using Rejoin = join::Diversion::Rejoin;
  kernel_.setAcknowledgeAtOnce(false);
  if (!diversion_->allInKernel()) return;
  if (!gaveAway_) passOnRefusal();
  if (otherHolders_ == 2 || diversion_->peerClosed()) return finish();
  if (gaveAway_ || diversion_->rejoin() == Rejoin::kUnknown) return;
  // A later join compares these counts with the kernel's, which include RDMA's frames and proofs.
  if (isOnRdma_ && diversion_->hasDrained()) std::ignore = kernel_.loadCounts();
  if (diversion_->rejoin() == Rejoin::kImpossible) return finish();
  const std::optional<join::RejoinTicket> ticket = diversion_->rejoinTicket();
  unwatchKernel();
  diversion_.reset();
  state_ = State::kMeeting;
  awaitsRelease_ = false;
  if (rejoin(ticket)) finish();
}

}  // namespace sdp::sockets
