#include "sdp/framed/proof.h"

namespace sdp::framed {
namespace {

constexpr std::byte kMark{0xa5};
constexpr size_t kMostAheadOfUrgent = 32 << 10;
constexpr Time kDrainCheck = std::chrono::milliseconds(5);
constexpr Time kSlowDrainCheck = std::chrono::milliseconds(500);

}  // namespace

void Proof::sendToken(std::byte token) {
  token_ = token;
  step_ = Step::kTokenDue;
}

void Proof::expectTokens() {
  step_ = Step::kAwaitsToken;
  receiver_.setMode(Receiver::Mode::kWatching);
}

void Proof::giveUp() {
  step_ = Step::kIdle;
  receiver_.setMode(Receiver::Mode::kPlain);
}

bool Proof::markArrived() {
  if (step_ == Step::kReachesToken || gotMark_) return true;
  const std::optional<std::byte> urgent = context_.tcp.peekUrgent();
  if (!urgent) return gotMark_ = step_ == Step::kExchanging && context_.tcp.atMark() && context_.tcp.isOver();
  if (step_ == Step::kExchanging) {
    gotMark_ = urgent == kMark;
  } else if (std::ranges::any_of(paths_, [&](const Path& path) { return path.request().token == urgent; })) {
    token_ = urgent;
    step_ = Step::kReachesToken;
  }
  const bool isOurs = gotMark_ || step_ == Step::kReachesToken;
  if (isOurs) context_.tcp.dropUrgent();
  return isOurs;
}

bool Proof::trySend(std::byte byte) {
  if (context_.tcp.unacknowledged() > kMostAheadOfUrgent && !context_.tcp.isOver()) return false;
  if (context_.onResult(context_.tcp.sendUrgent(byte)) != 1) return false;
  waits_ = 0;
  return true;
}

Time Proof::run(Time now) {
  // After its FIN, an end can send neither a token nor a mark.
  if (context_.tcp.isShutDown() && urgentDue()) {
    markDue_ = false;
    if (step_ == Step::kTokenDue) giveUp();
  }
  if (step_ == Step::kTokenDue && trySend(*token_)) {
    step_ = Step::kExchanging;
    receiver_.setMode(Receiver::Mode::kWatching);
  }
  if (receiver_.mode() == Receiver::Mode::kWatching && markArrived() && receiver_.holdUntilMark()) {
    // The reads pass the token now, so that the next mark can only be the peer's second urgent byte.
    gotMark_ ? receiver_.setMode(Receiver::Mode::kFramed) : void(receiver_.holdPlain(1));
    markDue_ = !sendsFrames_ && !context_.tcp.isShutDown();
    step_ = Step::kExchanging;
  }
  if (markDue_ && trySend(kMark)) {
    markDue_ = false;
    sendsFrames_ = true;
  }
  if (gotMark_ && sendsFrames_ && receiver_.mode() == Receiver::Mode::kFramed) step_ = Step::kDone;
  if (!urgentDue() || context_.failed) return retryAt_ = kNever;
  if (retryAt_ == kNever || now >= retryAt_)
    retryAt_ = now + (++waits_ < kMostWaits ? kDrainCheck : kSlowDrainCheck);
  return retryAt_;
}

}  // namespace sdp::framed
