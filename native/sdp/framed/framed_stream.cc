// The program's calls. framed_stream_run.cc has the rounds.
#include "sdp/framed/framed_stream.h"

namespace sdp::framed {

FramedStream::State FramedStream::state() const {
  if (declined_) return State::kDeclined;
  if (leave_.state() == Leave::State::kJoined) return wasJoined_ ? State::kJoined : State::kJoining;
  // An end that is giving its socket away can't send anything later.
  const bool done = leave_.state() == Leave::State::kDone && !(leave_.wanted() && frames_.queued() > 0);
  if (!done) return State::kLeaving;
  return leave_.wanted() || isPlainAgain() ? State::kLeft : State::kJoined;
}

FramedStream::Status FramedStream::status() const {
  const uint32_t resizes = sender_.path() != nullptr ? sender_.path()->connection().resizes() : 0;
  return {wasJoined_, transport_, moves_, earlierResizes_ + resizes, declined_, proof_.committed()};
}

FramedStream::Report FramedStream::report() const {
  Report report;
  if (const Path* path = sender_.path()) report = {path->connection().info(), path->connection().tuning()};
  report.info.resizes += earlierResizes_;
  report.info.zeroCopyBytes += earlierZeroCopyBytes_;
  report.info.moves = moves_;
  report.info.unreadBytes = receiver_.diverted();
  report.info.sentEnd = sender_.ended();
  report.info.receivedEnd = receiver_.peerEnded();
  return report;
}

bool FramedStream::isPlainAgain() const {
  return leave_.sentLastFrame() && receiver_.mode() == Receiver::Mode::kPlain;
}

bool FramedStream::peerHungUp() const {
  // A FIN alone may be a half close during an outage.
  return receiver_.frames().state() == FrameReader::State::kEnded &&
         (peerGone_ || pathFailure_.error == ECONNRESET);
}

bool FramedStream::allInKernel() const {
  if (declined_) return true;
  const bool owesFin = sender_.ended() && !context_.tcp.isShutDown();
  return isPlainAgain() && receiver_.diverted() == 0 && frames_.queued() == 0 && leave_.readAhead() == 0 &&
         context_.error == 0 && !owesFin;
}

int64_t FramedStream::read(MutableBytes out) {
  if (leave_.frozen()) return -EAGAIN;
  const auto readOnce = [&] { return receiver_.read(out, [&] { return proof_.markArrived(); }); };
  int64_t result = readOnce();
  // Bytes on RDMA may have come since the last poll, and those come before an end or an error.
  if (result <= 0 && receiver_.mode() == Receiver::Mode::kFramed) {
    const int error = result < 0 && result != -EAGAIN ? static_cast<int>(-result) : 0;
    const bool hadFin = receiver_.frames().state() == FrameReader::State::kEnded;
    fabric_.poll();
    if (hadFin) receiver_.onPolledAfterFin();
    if (error != 0) context_.error = error;
    result = readOnce();
  }
  const bool ordinary = proof_.step() == Proof::Step::kDone && leave_.state() == Leave::State::kJoined &&
                        paths_.size() <= 1 && !receiver_.frames().nextOffset();
  if (proof_.step() != Proof::Step::kIdle && (!ordinary || result < 0)) owner_.onWorkDue();
  return result;
}

int64_t FramedStream::write(Gather& bytes) {
  if (context_.failed) return -(context_.error != 0 ? context_.takeError() : EPIPE);
  if (sender_.ended()) return -EPIPE;
  if (leave_.frozen() || proof_.holdsWrites()) return -EAGAIN;
  if (!sendsFrames()) return writePlain(bytes);
  if (bytes.size() == 0) return 0;
  const Path* path = sender_.path();
  if (path != nullptr && path->connection().room() < bytes.size()) fabric_.poll();
  const size_t count = sender_.write(bytes);
  if (sender_.wantsRun()) owner_.onWorkDue();
  if (count > 0) return static_cast<int64_t>(count);
  return context_.failed ? write(bytes) : -EAGAIN;
}

int64_t FramedStream::writePlain(Gather& bytes) {
  if (const uint64_t count = std::min<uint64_t>(leave_.readAhead(), bytes.size())) {
    leave_.onWrittenAgain(count);
    return static_cast<int64_t>(count);
  }
  return frames_.flush() || context_.failed ? context_.tcp.send(bytes) : -EAGAIN;
}

int FramedStream::shutDown() {
  owner_.onWorkDue();
  if (!proof_.sendsFrames()) return context_.tcp.shutDown();
  sender_.end();
  if (sendsFrames() && !leave_.frozen()) sender_.sendEnd();
  return 0;
}

FramedStream::Readiness FramedStream::readiness() {
  if (proof_.step() == Proof::Step::kIdle) return {};
  if (leave_.frozen()) return {Ready::kNo, Ready::kNo, true};
  Readiness readiness{.hidesHangUp = true};
  if (receiver_.readable()) {
    readiness.read = Ready::kYes;
  } else if (receiver_.hasGap()) {
    readiness.read = Ready::kNo;
  }
  if (context_.failed) return readiness;
  if (sendsFrames() && sender_.writable()) {
    readiness.write = Ready::kYes;
  } else if (proof_.holdsWrites() || (sendsFrames() && sender_.withholding())) {
    readiness.write = Ready::kNo;
  }
  return readiness;
}

void FramedStream::close() {
  closed_ = true;
  owner_.onWorkDue();
  if (proof_.step() == Proof::Step::kIdle || isPlainAgain()) {
    lingers_ = frames_.queued() > 0;
    return;
  }
  fabric_.poll();
  receiver_.pump();
  const bool unread = !receiver_.held().empty() || receiver_.pathHasNext() || receiver_.frames().nextOffset();
  if (unread || context_.tcp.programResets() || context_.failed) {
    // Whatever the path has not delivered gets the chance that it would have had on TCP.
    sender_.spill();
    context_.tcp.setResetOnClose(true);
    return;
  }
  if (!context_.tcp.isShutDown()) shutDown();
  lingerLimit_.start(std::chrono::seconds(60));
  lingers_ = shouldLinger();
}

// During the handshake the peer may still send an urgent byte. That would draw a reset from a closed socket,
// and destroy what the kernel still had to deliver.
bool FramedStream::shouldLinger() {
  if (context_.failed) return false;
  if (sendsFrames() && !sender_.settled()) return true;
  if (frames_.queued() > 0) return true;
  if (proof_.step() != Proof::Step::kDone && context_.tcp.unacknowledged() > 0) return true;
  context_.tcp.setResetOnClose(false);
  return false;
}

// The kernel goes on sending for a process that has gone, so it gets all that the path has not delivered.
void FramedStream::onExit() {
  exiting_ = true;
  if (proof_.step() == Proof::Step::kIdle || context_.failed) return;
  fabric_.poll();
  receiver_.pump();
  const bool unread = receiver_.pathHasNext() || !receiver_.held().empty();
  if (sendsFrames()) {
    if (sender_.atRisk()) context_.tcp.makeRoomToSend(context_.tcp.mostSendRoom());
    // The message also acknowledges the peer's bytes, which it would otherwise send again to a closed socket.
    if (!unread) shutDown();
    // Where TCP's route has failed, only the path can deliver them.
    if (!sender_.tcpStalled()) sender_.setPath(nullptr);
  }
  context_.tcp.setResetOnClose(!frames_.flush() || unread);
  owner_.onWorkDue();
}

bool FramedStream::delaysExit() const { return !context_.failed && (frames_.queued() > 0 || exitLingers_); }

void FramedStream::leave() {
  proof_.committed() ? leave_.begin() : decline({Cause::kPassedOn, ECONNREFUSED});
  owner_.onWorkDue();
}

}  // namespace sdp::framed
