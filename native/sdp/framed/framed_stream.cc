// The program's calls. framed_stream_run.cc has the rounds.
#include "sdp/framed/framed_stream.h"

namespace sdp::framed {
namespace {

// Each raises a bounded batch. So many empty any completion queue of what it held at first.
constexpr int kMostPolls = 1024;
constexpr size_t kMostCounted = 256 << 10;
// How long a close or an exit waits while nothing moves, once the kernel has everything.
constexpr Time kQuietClose = std::chrono::seconds(60);
constexpr Time kQuietExit = std::chrono::milliseconds(200);

}  // namespace

FramedStream::State FramedStream::state() const {
  if (declined_) return State::kDeclined;
  if (leave_.state() == Leave::State::kJoined) return wasJoined_ ? State::kJoined : State::kJoining;
  // An end that is giving its socket away can't send anything later.
  const bool done = leave_.state() == Leave::State::kDone && (!leave_.wanted() || frames_.queued() == 0);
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

// A FIN alone may be a half close during an outage.
bool FramedStream::peerClosed() const {
  const FrameReader::State input = receiver_.frames().state();
  return input == FrameReader::State::kFailed || (input == FrameReader::State::kEnded && peerGone_);
}

bool FramedStream::allInKernel() const {
  if (declined_) return true;
  const bool owesFin = sender_.ended() && !context_.tcp.isShutDown();
  return isPlainAgain() && receiver_.diverted() == 0 && frames_.queued() == 0 && leave_.readAhead() == 0 &&
         context_.error == 0 && !owesFin;
}

bool FramedStream::doubtsEnd() {
  if (receiver_.frames().state() != FrameReader::State::kEnded || !sendsFrames()) return false;
  receiver_.pathHasNext();  // takes note of an end that a path has announced
  if (!deathWatch_.doubtsEnd()) return false;
  owner_.onWorkDue();
  return true;
}

int64_t FramedStream::read(MutableBytes out) {
  if (leave_.frozen()) return -EAGAIN;
  const auto readOnce = [&] { return receiver_.read(out, [&] { return proof_.markArrived(); }); };
  int64_t result = readOnce();
  // Bytes on RDMA may have come since the last poll, and those come before an end or an error.
  if (result <= 0 && receiver_.mode() == Receiver::Mode::kFramed) {
    const bool ended = receiver_.frames().state() != FrameReader::State::kFramed;
    int polls = 0;
    while (polls < (ended ? kMostPolls : 1) && fabric_.poll()) polls++;
    if (ended && !doubtsEnd()) receiver_.onPolledAfterEnd();
    if (ended || polls > 0) result = readOnce();
  }
  deathWatch_.onRead();
  const bool ordinary = proof_.step() == Proof::Step::kDone && leave_.state() == Leave::State::kJoined &&
                        paths_.size() <= 1 && !receiver_.frames().nextOffset();
  if (proof_.step() != Proof::Step::kIdle && (!ordinary || (result <= 0 && result != -EAGAIN)))
    owner_.onWorkDue();
  return result;
}

// The kernel's count has frames and repeats in it, so the bytes are put in order first.
size_t FramedStream::unread() {
  if (leave_.frozen()) return 0;
  if (receiver_.mode() != Receiver::Mode::kFramed) return receiver_.held().size() + context_.tcp.unread();
  fabric_.poll();
  receiver_.hold(kMostCounted);
  owner_.onWorkDue();
  return receiver_.held().size();
}

int64_t FramedStream::write(Gather& bytes) {
  if (context_.failed) {
    endLoan();
    return -(context_.error != 0 ? context_.takeError() : EPIPE);
  }
  if (sender_.ended()) return -EPIPE;
  if (leave_.frozen() || proof_.holdsWrites()) return -EAGAIN;
  if (!sendsFrames()) return writePlain(bytes);
  if (bytes.size() == 0) {
    context_.onResult(context_.tcp.send(bytes));  // as on TCP, it meets a reset that has come
    return context_.failed ? write(bytes) : 0;
  }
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
  } else if (receiver_.hasGap() || deathWatch_.probing()) {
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

FramedStream::Condition FramedStream::condition() {
  if (proof_.step() == Proof::Step::kIdle || leave_.frozen()) return {};
  const bool peerEnded = receiver_.mode() == Receiver::Mode::kFramed && receiver_.atEnd();
  return {sendsFrames() && !context_.failed && sender_.hasRoom(), peerEnded, sender_.ended(),
          context_.error != 0};
}

// The kernel's bytes may be only frames of our own.
bool FramedStream::hasInput() {
  if (receiver_.mode() == Receiver::Mode::kWatching && proof_.markArrived()) owner_.onWorkDue();
  if (receiver_.mode() != Receiver::Mode::kFramed)
    return receiver_.mode() == Receiver::Mode::kPlain || !proof_.markArrived();
  receiver_.pump();
  const FrameReader& frames = receiver_.frames();
  return receiver_.readable() || frames.state() != FrameReader::State::kFramed ||
         frames.nextOffset() == receiver_.offset();
}

// The program is about to reuse the memory of a write that it has given up.
void FramedStream::endLoan() {
  if (sender_.path() != nullptr && sender_.path()->lending()) replacePath(nullptr);
}

void FramedStream::close() {
  if (proof_.step() <= Proof::Step::kTokenDue) decline({Cause::kBroken, ECONNRESET});
  // A socket that is a plain one again may have another holder by now.
  if (std::exchange(closed_, true) || allInKernel()) return;
  owner_.onWorkDue();
  context_.setResetsForUnread(false);  // resetsAtClose() looks for itself
  fabric_.poll();
  receiver_.pump();
  endLoan();
  if (!resetsAtClose() && !context_.tcp.isShutDown()) shutDown();
  if (const Path* path = sender_.path())
    path->connection().sendJoinMessage(Mid::kLeave, Path::kLeavesForGood);
  lingers_ = shouldLinger();
}

bool FramedStream::resetsAtClose() {
  return context_.failed || context_.tcp.programResets() || receiver_.hasUnread();
}

// The peer may yet send a step of the handshake or of a leave, or bytes whose acknowledgement was lost. That
// would draw a reset from a closed socket, and destroy what the kernel still had to deliver.
bool FramedStream::shouldLinger() {
  const bool resets = resetsAtClose() || context_.tcp.isOver();
  // Whatever the path has not delivered gets the chance that it would have had on TCP.
  if (sendsFrames() && (resets || exiting_)) sender_.spill();
  const bool atRisk = sender_.atRisk();
  context_.setResetOnClose(resets || atRisk);
  if (resets) return false;
  return leave_.frozen() || (sendsFrames() && !sender_.settled()) || atRisk ||
         context_.tcp.unacknowledged() > 0;
}

// No acknowledgement on TCP wakes anyone, so it looks again, less and less often.
Time FramedStream::linger(Time now) {
  const uint64_t progress = sender_.safeTo() - context_.tcp.unacknowledged();
  if (std::exchange(lingerProgress_, progress) != progress) movedAt_ = now;
  const Time limit = exiting_ && welcomed_ && !leave_.frozen() ? kQuietExit : kQuietClose;
  lingers_ = shouldLinger() && (now - movedAt_ < limit || sender_.atRisk());
  return lingers_ ? now + std::clamp<Time>((now - movedAt_) / 2, std::chrono::milliseconds(1),
                                           std::chrono::seconds(1))
                  : kNever;
}

// The kernel goes on sending for a process that has gone, so it gets all that the path has not delivered.
void FramedStream::onExit() {
  exiting_ = true;
  if (sender_.atRisk()) context_.tcp.makeRoomToSend(context_.tcp.mostSendRoom());
  close();
  owner_.onWorkDue();
}

void FramedStream::leave() {
  proof_.committed() ? leave_.begin() : decline({Cause::kPassedOn, ECONNREFUSED});
  owner_.onWorkDue();
}

}  // namespace sdp::framed
