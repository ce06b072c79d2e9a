#include "sim/framed/hooked_socket.h"

namespace sdp::testing::framing {
namespace {

using join::Diversion;

uint8_t eventsThatAre(Diversion::Ready wanted, Diversion::Readiness readiness) {
  return (readiness.read == wanted ? HookedSocket::kIn : 0) |
         (readiness.write == wanted ? HookedSocket::kOut : 0);
}

}  // namespace

HookedSocket::HookedSocket(Stack& stack, Run& run, int host, FakeTcp& tcp, Fabric& fabric,
                           const Settings& settings)
    : Task(stack), run_(run), host_(host), tcp_(tcp), fabric_(fabric), settings_(settings) {
  listener_ = fabric.listen({.local = addressOf(host), .tuning = kTuning}, *this).value;
  tcp_.onChange = [this] {
    if (watching_) wake();
  };
  start(host == 1);
}

void HookedSocket::start(bool claims) {
  Random& random = run_.random;
  const DiallingStream::Role role{host_, claims, ++streams_,
                                  run_.now + random.pick<Time>({0ms, 0ms, 1ms, 30ms}),
                                  run_.now + (random.percent(5) ? 2ms : 60s)};
  run_.trace(host_, " starts a stream; claims", claims ? 1 : 0);
  stream_ = std::make_unique<DiallingStream>(run_, stack_, fabric_, settings_, tcp_,
                                             static_cast<Owner&>(*this), role);
}

void HookedSocket::onRequest(std::unique_ptr<QueuePair> pair, Bytes bytes) {
  const std::optional<framed::Request> request = framed::decodeRequest(bytes);
  if (!request) return pair->reject(Cause::kNoListener);
  stream_ && stream_->id() == request->id ? stream_->onRequest(std::move(pair), *request)
                                          : pair->reject(Cause::kNoStream);
}

// The program's calls.

int64_t HookedSocket::read(MutableBytes out) {
  reviewDue_ = true;
  return diverts() ? stream_->read(out) : tcp_.receive(out);
}

int64_t HookedSocket::write(Gather& bytes) {
  const auto size = static_cast<int64_t>(bytes.size());
  const int64_t count = diverts() ? stream_->write(bytes) : tcp_.send(bytes);
  reviewDue_ = reviewDue_ || count != size || masked_ != 0;
  return count;
}

void HookedSocket::lend(Bytes bytes) {
  if (stream_ && stream_->status().wasJoined && !left_ && !relayed_) stream_->lend(bytes);
}

void HookedSocket::close() {
  closed_ = true;
  if (stream_) stream_->close();
  watching_ = true;
  if (!stream_ || !stream_->mustLinger()) finish();
}

void HookedSocket::leave() {
  if (!stream_ || relayed_) return;
  if (stream_->status().wasJoined && run_.random.percent(30)) {
    stream_->drain();
    return wake();
  }
  stream_->leave();
  leaveEndsAt_ = run_.now + 5s;
  wake();
}

uint8_t HookedSocket::poll(uint8_t interest) {
  const auto readiness = [&] { return diverts() ? stream_->readiness() : Diversion::Readiness{}; };
  uint8_t ready = 0;
  if (reviewDue_) {
    const Diversion::Readiness reviewed = readiness();
    masked_ &= eventsThatAre(Diversion::Ready::kNo, reviewed);
    ready = eventsThatAre(Diversion::Ready::kYes, reviewed);
    reviewDue_ = ready != 0;
  }
  const uint8_t asked = interest & ~masked_;
  uint8_t events = (tcp_.readable() ? asked & kIn : 0) | ((asked & kOut) != 0 && tcp_.writable() ? kOut : 0);
  if (tcp_.hungUp()) events = interest;
  if (events != 0) {
    const uint8_t withheld = eventsThatAre(Diversion::Ready::kNo, readiness()) & interest;
    if ((events & withheld) != 0) masked_ = withheld;
    events &= ~withheld;
  }
  return (events | ready) & interest;
}

// Its turn in a round.

void HookedSocket::run(Time now) {
  if (!stream_) return;
  wakeAt(stream_->run(now));
  // epoll reports a socket's state when it is added.
  if (stream_->watchesKernel() && !std::exchange(watching_, true)) wake();
  if (closed_ && !stream_->mustLinger()) return finish();
  if (isLeaving()) return runLeave(now);
  if (relayed_ || closed_) return;
  if (stream_->state() == Diversion::State::kDeclined) return finish();
  left_ = left_ || stream_->state() == Diversion::State::kLeft;
  if (!left_ || !stream_->allInKernel()) return;
  run_.count("drains", stream_->hasDrained());
  const bool rejoins = !stream_->peerClosed() && stream_->rejoin() == Diversion::Rejoin::kPossible;
  finish();
  if (rejoins) start(false);
}

void HookedSocket::runLeave(Time now) {
  if (stream_->state() == Diversion::State::kLeaving && now < leaveEndsAt_) return wakeAt(leaveEndsAt_);
  leaveEndsAt_ = kNever;
  relayed_ = !stream_->allInKernel();
  run_.trace(host_, " has left; relayed", relayed_ ? 1 : 0);
  run_.count("leaves that needed a relay", relayed_);
  if (relayed_) return;
  const bool wasFramed = stream_->isFramed() && !stream_->hasDrained();
  run_.count("leaves to plain TCP", wasFramed);
  // The old holder goes, and the socket stays open.
  run_.random.percent(50) ? stream_->close() : stream_->onExit();
  stream_->run(now);
  run_.check(!stream_->mustLinger(), "a holder that has left need not wait");
  finish();
  if (wasFramed && run_.random.percent(60)) start(true);
}

void HookedSocket::onExit() {
  if (stream_) stream_->onExit();
}

void HookedSocket::finish() {
  run_.trace(host_, " drops its stream");
  if (stream_) {
    abandonedClaim_ |= stream_->state() == Diversion::State::kDeclined && stream_->hasClaimed();
    const Diversion::Report report = stream_->report();
    run_.count("streams that joined again", streams_ > 1 && stream_->status().wasJoined);
    run_.count("streams that were read in place", report.info.zeroCopyBytes > 0);
    run_.count("streams that moved and came back", report.info.moves > 1);
  }
  stream_.reset();
  watching_ = left_ = false;
  masked_ = 0;
  if (closed_) tcp_.close();
}

void HookedSocket::dispose() {
  finish();
  listener_.reset();
}

}  // namespace sdp::testing::framing
