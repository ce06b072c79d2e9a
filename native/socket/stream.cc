#include "socket/stream.h"

#include <cstring>

#include "socket/hand_over_mark.h"

namespace sdp::sockets {

// The program's calls.

bool Stream::onSetOption(int level, int name, Bytes value) {
  if (linger lingering{}; level == SOL_SOCKET && name == SO_LINGER && value.size() >= sizeof lingering) {
    std::memcpy(&lingering, value.data(), sizeof lingering);
    return kernel_.onProgramLinger(lingering);
  }
  if (int size = 0; level == SOL_SOCKET && name == SO_SNDBUF && value.size() >= sizeof size && diversion_) {
    std::memcpy(&size, value.data(), sizeof size);
    diversion_->setStaysClose(size <= kSmallSendBuffer);
  }
  return direct_ == nullptr || direct_->onSetOption(level, name, value);
}

void Stream::onGetOption(int name, MutableBytes value) {
  const auto set = [&](const auto& answer) {
    std::memcpy(value.data(), &answer, std::min(value.size(), sizeof answer));
  };
  if (name == SO_LINGER) return set(kernel_.programsLinger());
  if (keptError_ == 0 && diverts()) keptError_ = diversion_->takeError();
  if (keptError_ != 0) set(std::exchange(keptError_, 0));
}

// The kernel doesn't hear of a FIN that is held back, and so can't say that the connection is over.
int Stream::shutDown() {
  if (!diverts()) return kernel_.shutDown();
  const bool wasOver = direct_ == nullptr && !isOnRdma_ && kernel_.isOver();
  const int result = diversion_->shutDown();
  return wasOver ? -ENOTCONN : result;
}

int64_t Stream::peek(MutableBytes out) {
  if (keptError_ != 0) return -std::exchange(keptError_, 0);
  if (!diverts() || !diversion_->holdsBytes()) return kernel_.peek(out);
  const int64_t count = diversion_->read(out);
  if (count > 0) diversion_->putBack(out.first(count));
  return count;
}

join::Diversion::Condition Stream::condition() {
  join::Diversion::Condition now = diverts() ? diversion_->condition() : join::Diversion::Condition{};
  now.hasError = now.hasError || keptError_ != 0;
  return now;
}

void Stream::close() {
  if (gaveAway_ && otherHolders_ == 1 && state_ == State::kLeft) setMark(socket(), HandOverMark::kReleased);
  if (diversion_) diversion_->close();
  unwatchKernel();
  if (!diversion_ || !diversion_->mustLinger() || !kernel_.keep() || !watchKernel()) return finish();
  state_ = State::kLingering;
  dismissOwner();
}

// Its turn in a round.

void Stream::run(Time now) {
  if (diversion_) {
    if (process_.reclaimer().isCaptured() && state_ == State::kJoined && !isLeaving()) diversion_->drain();
    wakeAt(diversion_->run(now));
    if (diversion_->watchesKernel() && !watchKernel()) kernel_.reset();
    followDiversion();
  }
  if (peerWaits_ && state_ == State::kJoining) watchWaitingPeer();
  if (state_ == State::kFinished) return;
  if (state_ == State::kLingering && !diversion_->mustLinger()) return finish();
  if (isLeaving()) runLeave(now);
  if (state_ == State::kRelaying) runRelay(now);
  if (state_ == State::kLeft && !isLeaving()) afterLeft();
}

void Stream::followDiversion() {
  using Diverted = join::Diversion::State;
  const join::Diversion::Status before = std::exchange(seen_, diversion_->status());
  if (state_ == State::kJoining && seen_.wasJoined) {
    state_ = State::kJoined;
    if (direct_ == nullptr) kernel_.setAcknowledgeAtOnce(true);
    if (direct_ != nullptr && !accepted_) process_.rdma().destination(direct_->destination())->failures = 0;
    tell(Event::kJoined);
    if (process_.reclaimer().isCaptured()) wake();
  } else if (state_ == State::kJoined && seen_.moves != before.moves) {
    tell(Event::kMoved);
  }
  if (state_ == State::kJoined && seen_.resizes != before.resizes) tell(Event::kResized);
  if (state_ <= State::kJoined && diversion_->state() == Diverted::kLeft) {
    tellOfLeave();
    state_ = State::kLeft;
  }
  if (state_ == State::kJoining && diversion_->state() == Diverted::kDeclined && !isLeaving())
    onDeclined(Failure(seen_.failure));
}

// An end that waits for the join sends nothing until the proof, so a byte or a hang-up means that the peer
// has given up. A client without TCP has nothing left to wait for then.
void Stream::watchWaitingPeer() {
  pollfd input{socket(), static_cast<short>(accepted_ ? POLLIN | POLLRDHUP : POLLRDHUP), 0};
  if (seen_.isProved || (watchKernel() && ::poll(&input, 1, 0) == 0)) return;
  peerWaits_ = false;
  // A plain client's segment size may happen to say that it needs SDP, but it then writes.
  if (accepted_ && (!needsSdp_ || kernel_.unread() > 0)) return tell(Event::kNotAwaited);
  onMeetingFailed({accepted_ ? Cause::kClientUsedTcp : Cause::kNoListener, ECONNREFUSED});
}

void Stream::onDeclined(const Failure& failure) {
  if (direct_ != nullptr) {
    if (direct_->tcpSocket()) {
      owner_->substitute(direct_->tcpSocket());
      Destination& destination = *process_.rdma().destination(direct_->destination());
      const Time now = engine::steadyNow();
      failure.cause == Cause::kTimeout ? destination.backOff(failure, now)
                                       : destination.onRefused(failure, now);
    }
    return onMeetingFailed(failure);
  }
  const Failure hungUp{accepted_ ? Cause::kClientUsedTcp : Cause::kNoListener, ECONNREFUSED};
  onMeetingFailed(failure.cause == Cause::kBroken ? hungUp : failure);
}

[[gnu::hot]] void Stream::onReadinessChanged() {
  if (owner_ != nullptr) owner_->onReadinessChanged();
  if (relay_ && !insideRelay_ && relay_->canGoOn()) wake();
}

// The diversion runs right after the relay anyway, and each read that finds nothing would ask for another
// round.
void Stream::onWorkDue() {
  if (!insideRelay_) wake();
}

bool Stream::hasUnsent() {
  return diversion_ && (diversion_->delaysExit() || (relay_ && relay_->isFilling()));
}

void Stream::onExit() {
  if (diversion_ && !relay_) diversion_->onExit();
}

// Its ways out.

bool Stream::watchKernel() {
  watchingKernel_ = watchingKernel_ || process_.engine().control().watchChanges(socket(), *this);
  return watchingKernel_;
}

void Stream::unwatchKernel() {
  if (std::exchange(watchingKernel_, false)) process_.engine().control().forget(socket());
}

void Stream::tell(Event event, const Failure& why) {
  if (owner_ != nullptr) owner_->onEvent(event, why ? join::Transport::kKernel : seen_.transport, why);
}

void Stream::dismissOwner() {
  leave_.reset();
  if (owner_ != nullptr) std::exchange(owner_, nullptr)->onFinished();
}

void Stream::finish() {
  state_ = State::kFinished;
  process_.reclaimer().remove(*this);
  if (meeting_ != nullptr) std::exchange(meeting_, nullptr)->cancel();
  unwatchKernel();
  relay_.reset();
  direct_ = nullptr;
  diversion_.reset();
  dismissOwner();
  retire();
}

}  // namespace sdp::sockets
