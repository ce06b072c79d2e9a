#include "sdp/recv_half.h"

namespace sdp {

Failure RecvHalf::open() {
  if (!settings_.startsLarge || !channel_.pair().sharesMemory() || !size_.grow(settings_.maxRecvSize))
    return ring_.open();
  ring_.refill(inbox_);
  return {};
}

bool RecvHalf::close() {
  const bool whole = inbox_.packAll();
  ring_.close();
  sink_.close();
  tuner_.close();
  return whole;
}

bool RecvHalf::suspend() {
  const bool whole = inbox_.packAll();
  ring_.suspend();
  sink_.close();
  size_.onPathLost();
  tuner_.onPathLost();
  return whole;
}

size_t RecvHalf::read(MutableBytes out) {
  const size_t size = inbox_.take(out);
  if (caughtUp()) tuner_.onReaderCaughtUp(ring_.payloadSize());
  return size;
}

bool RecvHalf::pack() {
  if (!holdsNewBuffers() && !inbox_.hasParked()) return false;
  const bool basic = inbox_.bytesHeld() < settings_.recvWindow;
  inbox_.pack(basic ? budget_.inputLimit() : budget_.growthLimit());
  return true;
}

[[gnu::hot]] Time RecvHalf::onRound(Time now) {
  if (review_.expired(now)) {
    size_.offer(tuner_.review(ring_.payloadSize(), inbox_.size()));
    review_.start(size_.mayOfferLess() ? Autotuner::kReviewInterval : tuner_.nextReview(inbox_.size()));
    if (!review_.running()) inbox_.shrinkToFit();
  }
  if (tuner_.wantsReview() && review_.length() > Autotuner::kReviewInterval)
    review_.start(Autotuner::kReviewInterval);
  // Nothing tells it when the budget has room again.
  if (inbox_.hasParked() && !review_.running()) review_.start(Autotuner::kSlowReviewInterval);
  review_.expired(now);
  return review_.deadline();
}

void RecvHalf::release() {
  state_ = caughtUp() ? State::kDiscarding : State::kDiscarded;
  inbox_.clear();
  sink_.onCancel();
}

[[gnu::hot]] const char* RecvHalf::onPayload(const Message& message) {
  const uint32_t size = message.payloadSize();
  if (gotDisConn_) return "payload after DisConn";
  if (sink_.open()) return "payload during a SrcAvail";
  if (!ring_.admitPayload(size)) return "more payload than was granted";
  received_ += size;
  channel_.counters().bytesReceived += size;
  const bool spentAll = channel_.credits().granted() < Credits::forPayload(channel_.has(kSafeCredits));
  tuner_.onPayload(size, ring_.payloadSize(), spentAll);
  if (state_ == State::kDiscarding) state_ = State::kDiscarded;
  if (message.header.mid == Mid::kData) return nullptr;

  const auto& [total, range, offset] = message.extension;
  if (!channel_.has(kZeroCopy) || total < size) return "a SrcAvail out of place";
  const uint32_t depth = state_ == State::kOpen ? channel_.readDepths().initiatorDepth : 0;
  sink_.start(channel_.pair(), {range.address + size, range.key}, total - size, depth);
  return nullptr;
}

void RecvHalf::keep(Bytes payload, Buffer buffer) {
  state_ == State::kOpen ? inbox_.add(payload, buffer, ring_) : recycle(buffer);
}

void RecvHalf::onRead(Buffer buffer) {
  const Bytes bytes = sink_.onRead(buffer);
  received_ += bytes.size();
  if (state_ != State::kOpen) return sink_.takeBack(buffer);
  zeroCopyBytes_ += bytes.size();
  channel_.counters().zeroCopyBytes += bytes.size();
  channel_.counters().bytesReceived += bytes.size();
  inbox_.add(bytes, buffer, sink_);
}

const char* RecvHalf::onDisConn() {
  if (gotDisConn_ || sink_.open()) return "a DisConn out of place";
  gotDisConn_ = true;
  if (state_ == State::kOpen) state_ = State::kEnded;
  return nullptr;
}

[[gnu::hot]] void RecvHalf::refill() {
  if (sink_.open()) tuner_.onAdvertOpen();
  ring_.refill(inbox_);
  if (sink_.open() && inbox_.size() < tuner_.window()) sink_.pull();
}

void RecvHalf::sendAnswers() {
  size_.sendAnswers();
  if (sink_.reportDue() > 0 && channel_.sendControl(Mid::kRdmaRdCompl, sink_.reportDue()))
    sink_.onReportSent();
  if (sink_.sendSmDue() && channel_.sendControl(Mid::kSendSm)) sink_.onSendSmSent();
}

void RecvHalf::sendCreditUpdate() {
  const Credits& credits = channel_.credits();
  const uint32_t posted = channel_.posted();
  // While the program works through a batch, one update for each half of the ring keeps the peer busy.
  if (holdsNewBuffers() && posted < credits.granted() + (ring_.depth() + 1) / 2) return;
  if (credits.updateDue(posted)) channel_.sendCreditUpdate();
}

}  // namespace sdp
