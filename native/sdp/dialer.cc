#include "sdp/dialer.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace sdp {
namespace {

constexpr Time kShortestBackoff = std::chrono::milliseconds(1);
constexpr Time kLongestBackoff = std::chrono::milliseconds(64);
// A server that hangs up more often than this does not speak SDP.
constexpr int kMaxHangUpsInARow = 4;

}  // namespace

Dialer::Dialer(Stack& stack, Fabric& fabric, Plan plan, Client& client)
    : Task(stack), fabric_(fabric), plan_(plan), client_(client) {
  dial();
  wake();
}

void Dialer::dial() {
  connection_ = &stack_.create<Connection>(plan_.settings, static_cast<Connection::Owner&>(*this));
  connection_->dial(fabric_, plan_.options);
}

bool Dialer::worthRedialing(const Failure& failure) const {
  using enum Cause;
  // kBroken is a half-made accept that the server has dropped.
  constexpr std::array kPassing{kTimeout, kBusy, kBroken, kStaleRequest, kRedirected, kPortHandOver};
  return std::ranges::count(kPassing, failure.cause) > 0 ||
         (failure.hungUp && hangUpsInARow_ < kMaxHangUpsInARow);
}

Failure Dialer::earlyFailure() const {
  return worthRedialing(connection_->failure()) ? Failure{} : connection_->failure();
}

void Dialer::hangUp() {
  if (connection_ != nullptr) std::exchange(connection_, nullptr)->close();
}

void Dialer::cancel() {
  hangUp();
  state_ = State::kDone;
  retire();
}

// A closed connection lives until the next round, so `failure` may be its own.
void Dialer::fail(const Failure& failure) {
  cancel();
  client_.onDialFailed(failure);
}

void Dialer::onActivity(Connection& connection) {
  if (connection.wasOpen()) return;
  if (connection.state() == Connection::State::kAnswered) {
    connection.commit();
    state_ = State::kCommitted;
    wake();
  } else if (connection.state() == Connection::State::kNeverOpened) {
    const Failure& failure = connection.failure();
    const bool wasRedirected = plan_.options.redirectPort != 0;
    plan_.options.redirectPort = wasRedirected ? 0 : failure.redirectPort;
    const Cause cause = failure.cause;
    if (!worthRedialing(failure)) return fail(failure);
    hangUpsInARow_ = failure.hungUp ? hangUpsInARow_ + 1 : 0;
    hangUp();
    if (plan_.options.redirectPort != 0) {
      redial_.start(Time::zero());
    } else {
      sawBusy_ = cause != Cause::kTimeout;
      redial_.start(backoff_);
      backoff_ = std::clamp(2 * backoff_, kShortestBackoff, kLongestBackoff);
    }
    wake();
  }
}

void Dialer::run(Time now) {
  switch (state_) {
    case State::kStarting:
      // The clocks start only now, since the program may have been busy ever since it called.
      attemptEndsAt_ = now + plan_.attemptTimeout;
      if (plan_.limit != kNever) giveUpAt_ = now + plan_.limit;
      state_ = State::kTrying;
      [[fallthrough]];
    case State::kTrying: return keepTrying(now);
    case State::kCommitted:
      // Waits one round, so that a server on this same loop hears of the connection first, as it does on TCP.
      state_ = State::kAnnouncing;
      return wake();
    case State::kAnnouncing: {
      Connection& connection = *std::exchange(connection_, nullptr);
      cancel();
      return client_.onConnected(connection);
    }
    case State::kDone: return;
  }
}

void Dialer::keepTrying(Time now) {
  // Waking this late means that it was this loop which stalled, and the peer has not had its chance.
  if (now >= giveUpAt_ && now - giveUpAt_ > plan_.limit / 4 && !std::exchange(extended_, true)) {
    giveUpAt_ = now + plan_.limit;
  }
  const bool attemptOver = now >= attemptEndsAt_;
  if (now >= giveUpAt_ || (attemptOver && plan_.retries == 0)) {
    return fail({sawBusy_ ? Cause::kBusy : Cause::kTimeout, ETIMEDOUT});
  }
  if (attemptOver) {
    plan_.retries--;
    plan_.options.redirectPort = 0;
    attemptEndsAt_ = now + plan_.attemptTimeout;
    redial_.start(Time::zero());
    hangUp();
  }
  if (connection_ == nullptr && redial_.expired(now)) {
    if (plan_.options.redirectPort == 0) stack_.counters().connectRetries++;
    dial();
  }
  wakeAt(std::min({attemptEndsAt_, giveUpAt_, connection_ == nullptr ? redial_.deadline() : kNever}));
}

}  // namespace sdp
