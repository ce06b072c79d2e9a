#include "sdp/join/joined_stream.h"

namespace sdp::join {
namespace {

bool isError(int64_t result) { return result < 0 && result != -EAGAIN; }

}  // namespace

JoinedStream::JoinedStream(Stack& stack, const Settings& settings, KernelSocket& kernel, Owner& owner,
                           std::unique_ptr<QueuePair> pair, const std::optional<Hello>& hello)
    : owner_(owner),
      paths_(kernel, stack.create<Connection>(settings.forJoining(), static_cast<Connection::Owner&>(*this)),
             *pair->sideChannel(), stack.counters()),
      reader_(paths_, stack.budget()),
      writer_(paths_, stack.budget()),
      leave_(paths_, reader_, writer_, stack.budget()) {
  paths_.side()->setEvents(this);
  // Before the peer can join, or it would take the FIN for a death.
  if (kernel.isShutDown()) writer_.onAlreadyShutDown();
  // An accept has no timeout: the peer may have written by the time that one ran out.
  hello ? paths_.connection.accept(std::move(pair), *hello, kNever, {})
        : paths_.connection.dial(std::move(pair));
}

JoinedStream::~JoinedStream() {
  if (SideChannel* side = paths_.side()) side->setEvents(nullptr);
  paths_.connection.abort();
}

JoinedStream::State JoinedStream::state() const {
  if (hasDrained_) return State::kLeft;
  if (leave_.state() != Leave::State::kJoined) return leave_.underWay() ? State::kLeaving : State::kLeft;
  if (paths_.connection.wasOpen()) return State::kJoined;
  const bool failed = abandoned_ || paths_.connection.state() == Connection::State::kNeverOpened;
  // Its owner drops a stream that has declined, so first the program must have had the kernel's one error.
  return failed && paths_.error == 0 ? State::kDeclined : State::kJoining;
}

JoinedStream::Status JoinedStream::status() const {
  const Connection& connection = paths_.connection;
  return {connection.wasOpen(), Transport::kShm, 0, connection.resizes(), connection.failure()};
}

// The end that passed its socket on keeps the queue pair until it closes its descriptor. Only then does the
// other end know that nobody will write past the hooks of the new holder.
JoinedStream::Rejoin JoinedStream::rejoin() const {
  if (hasDrained_) return Rejoin::kImpossible;
  if (!peerGone()) return Rejoin::kUnknown;
  return paths_.peer().has(Position::kMayRejoin) ? Rejoin::kPossible : Rejoin::kImpossible;
}

JoinedStream::Report JoinedStream::report() const {
  paths_.refresh();
  Connection::Info info = paths_.connection.info();
  info.sentEnd = writer_.ended();
  info.receivedEnd = peerEnded() || peerGone();
  info.unreadBytes += paths_.kernel.unread();
  return {info};
}

bool JoinedStream::allInKernel() const {
  const bool over = peerGone() || state() == State::kLeft || state() == State::kDeclined;
  return over && reader_.allInKernel() && writer_.owed() == 0 && paths_.error == 0;
}

// The peer may have finished already, and its program may have gone on, before the alert of that is taken in.
[[gnu::hot]] bool JoinedStream::isLeaving() {
  if (leave_.state() == Leave::State::kHandedBack && paths_.peer().has(Position::kResent)) {
    leave_.run();
    if (!leave_.underWay()) owner_.onWorkDue();
  }
  return leave_.underWay();
}

[[gnu::hot]] int64_t JoinedStream::read(MutableBytes out) {
  // Nothing is collected until the peer has stopped too, so a relay can pass on a frozen peer's bytes.
  if (isLeaving() && leave_.state() != Leave::State::kStopped && !reader_.broken()) return -EAGAIN;
  int64_t result = reader_.read(out);
  if (result == 0 && !out.empty()) {
    noticePeersDeath();
    if (paths_.error != 0) result = -paths_.takeError();
  }
  if (reader_.broken() || leave_.state() == Leave::State::kDone || isError(result) ||
      (result > 0 && isDraining()))
    owner_.onWorkDue();
  return isRepeatedReset(result) ? 0 : result;
}

// A peer that dies with bytes unread on both paths causes a reset on each, and TCP reports only one.
bool JoinedStream::isRepeatedReset(int64_t result) {
  if (result != -ECONNRESET || reader_.broken()) return false;
  // This takes the kernel's, if that has come.
  if (writer_.broken()) paths_.kernel.send(Gather({}));
  return std::exchange(paths_.hasReportedReset, true);
}

bool JoinedStream::putBackError(int error) {
  paths_.error = error;
  paths_.hasReportedReset = false;
  return true;
}

// A FIN that the peer did not announce means that it has died, and can come before the link's own news of
// that.
void JoinedStream::noticePeersDeath() {
  if (peerGone() || state() != State::kJoined || peerEnded()) return;
  writer_.onPeerGone();
}

[[gnu::hot]] int64_t JoinedStream::write(Gather& bytes) {
  if (reader_.broken()) return -(paths_.error != 0 ? paths_.takeError() : EPIPE);
  if (isLeaving()) return -EAGAIN;
  const int64_t result = writer_.write(bytes);
  if (writer_.wantsRun() || isError(result)) owner_.onWorkDue();
  return isRepeatedReset(result) ? -EPIPE : result;
}

int JoinedStream::shutDown() { return writer_.shutDown(); }

[[gnu::hot]] JoinedStream::Readiness JoinedStream::readiness() {
  if (reader_.broken()) return {Ready::kYes, Ready::kYes};
  if (isLeaving()) return {Ready::kNo, Ready::kNo};
  const Ready write = writer_.withholding() ? Ready::kNo : Ready::kAsKernel;
  return {reader_.readable() ? Ready::kYes : Ready::kAsKernel, writer_.writable() ? Ready::kYes : write};
}

JoinedStream::Condition JoinedStream::condition() {
  if (leave_.underWay()) return {};
  return {writer_.hasRoom(), reader_.hasAllUpToEnd() || writer_.broken(), writer_.refusesWrites(),
          paths_.error != 0 || writer_.hasPipeError()};
}

bool JoinedStream::holdsBytes() {
  paths_.refresh();
  return paths_.connection.wasOpen() || paths_.error != 0;
}

size_t JoinedStream::unread() {
  paths_.refresh();
  // The bytes that are being sent again must not count twice.
  if (isLeaving() && leave_.state() == Leave::State::kHandedBack) return reader_.diverted();
  return paths_.kernel.unread() + reader_.diverted();
}

[[gnu::hot]] JoinedStream::Steady JoinedStream::steady(bool asksForRoom) {
  const Position& peer = paths_.peer();
  if (peerGone() || peer.flags.load(std::memory_order_acquire) != Position::kDiverting ||
      peer.runStart != paths_.kernel.received() || leave_.state() != Leave::State::kJoined ||
      paths_.error != 0 || !reader_.readsOnlySdp() || writer_.isWaiting() || writer_.refusesWrites())
    return {};
  return {true, paths_.connection.unread() > 0, asksForRoom && writer_.hasRoom()};
}

void JoinedStream::close() {
  paths_.refresh();
  const bool unread = reader_.diverted() > 0;
  closed_ = true;
  writer_.noticeOthersWrites();
  if (unread || reader_.broken() || writer_.owed() > 0) paths_.kernel.setResetOnClose(true);
  // As on TCP, a close with bytes unread resets at once, and does not wait for those still to be sent.
  if (writer_.owed() > 0 && (unread || paths_.kernel.unread() > 0)) writer_.dropOwed();
  // After a leave the socket may live on with another holder.
  if (paths_.own().has(Position::kLeaving)) return;
  paths_.own().set(unread ? Position::kClosed | Position::kClosedUnread : Position::kClosed);
  writer_.onClose();
  if (!writer_.ended() && paths_.connection.state() == Connection::State::kOpen) paths_.connection.end();
}

void JoinedStream::leave() {
  paths_.refresh();
  const Connection::State handshake = paths_.connection.state();
  // The peer writes nothing through SDP until the dialling end has committed.
  if (handshake == Connection::State::kDialing || handshake == Connection::State::kAnswered) {
    abandoned_ = true;
  } else if (!peerGone() && handshake != Connection::State::kNeverOpened) {
    leave_.begin();
  }
  owner_.onWorkDue();
  owner_.onReadinessChanged();
}

void JoinedStream::drain() {
  if ((state() != State::kJoined && state() != State::kJoining) || isDraining()) return;
  writer_.stopDiverting();
  paths_.own().set(Position::kDraining);
  paths_.alert();
  owner_.onWorkDue();
}

// The end that reads the last byte finds that all is done, and the other hears that it has gone.
void JoinedStream::runDrain() {
  if (paths_.peer().has(Position::kDraining)) drain();
  if (!isDraining() || !(peerGone() || paths_.peer().has(Position::kDraining))) return;
  // Each end has published its own reads, so at least one of them sees those of the other.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  paths_.refresh();
  const bool isInOrder = !paths_.peer().has(Position::kMixed) && !paths_.own().has(Position::kMixed);
  // The kernel may have yet to hear of an end that the peer has announced.
  const bool mayHoldFin = paths_.peer().has(Position::kEnded) && !paths_.peer().has(Position::kDrained);
  hasDrained_ =
      isInOrder && !mayHoldFin && reader_.allInKernel() && writer_.allInKernel() && paths_.error == 0;
  if (hasDrained_) paths_.own().set(Position::kDrained);
}

Time JoinedStream::run(Time now) {
  if (state() == State::kJoined || leave_.underWay()) leave_.run();
  const Time deadline = leave_.underWay() ? kNever : writer_.run(now);
  if (state() == State::kJoined && !closed_) runDrain();
  owner_.onReadinessChanged();
  return deadline;
}

bool JoinedStream::watchesKernel() const {
  return leave_.state() == Leave::State::kCollecting || writer_.owed() > 0;
}

[[gnu::hot]] void JoinedStream::onActivity(Connection& connection) {
  if (connection.state() == Connection::State::kAnswered && !abandoned_) connection.commit();
  const Cause cause = connection.failure().cause;
  if (connection.wasOpen() && cause != Cause::kNone && cause != Cause::kBroken)
    reader_.fail(connection.failure().error);
  const bool isNews = std::exchange(opened_, connection.wasOpen()) != connection.wasOpen() ||
                      std::exchange(resizes_, connection.resizes()) != connection.resizes();
  if (isNews || connection.state() != Connection::State::kOpen) owner_.onWorkDue();
  owner_.onReadinessChanged();
}

void JoinedStream::onNudge() { owner_.onWorkDue(); }

void JoinedStream::onHandedBack(Bytes bytes, bool isLast) {
  leave_.onHandedBack(bytes, isLast);
  owner_.onWorkDue();
}

void JoinedStream::onDetached() {
  paths_.detach();
  leave_.onPeerGone();
  writer_.onPeerGone();
  owner_.onWorkDue();
}

}  // namespace sdp::join
