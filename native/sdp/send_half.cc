#include "sdp/send_half.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace sdp {
namespace {

// However far ahead of the peer a writer is, this much may queue, so that small writes share a message, and a
// burst that TCP would take whole needs no turn of the program's loop.
constexpr size_t kSmallestQueue = 64 << 10;
constexpr size_t kSmallWrite = 16 << 10;
// All of one stack's queues stay below this.
constexpr size_t kAllQueues = 32 << 20;
constexpr uint32_t kSmallestMessage = 64;
constexpr int kMostShrinkDoublings = 16;

}  // namespace

void SendHalf::start(uint32_t peerBufferSize) {
  size_.start(peerBufferSize, channel_.pair().sharesMemory());
  if (size_.large() && channel_.has(kShrink)) idle_.start(settings_.shrinkAfter);
}

// Sends up to `size` bytes, which `fill` copies to where it is told. Returns how many.
template <typename Fill>
size_t SendHalf::sendData(size_t size, Fill fill) {
  size_t sent = 0;
  while (sent < size && canSendPayload()) {
    const uint32_t wanted = kHeaderSize + std::min<size_t>(size - sent, size_.limit());
    const MutableBytes message = channel_.begin(std::min(wanted, kSmallestMessage), wanted);
    if (message.empty()) break;
    fill(message.subspan(kHeaderSize), sent);
    channel_.commit(Mid::kData, {}, message);
    onPayloadSent(message.size() - kHeaderSize);
    sent += message.size() - kHeaderSize;
  }
  sent_ += sent;
  return sent;
}

void SendHalf::onPayloadSent(size_t size) {
  channel_.counters().bytesSent += size;
  unacked_ = true;
  lastPayloadSequence_ = channel_.credits().lastSent();
  size_.onPayloadSent();
  idle_.restart();
}

[[gnu::hot]] size_t SendHalf::room() const {
  if (state_ != State::kOpen || !canSendPayload()) return 0;
  const uint32_t reserved = Credits::forPayload(channel_.has(kSafeCredits)) - 1;
  return size_t{channel_.credits().available() - reserved} * size_.limit();
}

size_t SendHalf::send(Gather& bytes, size_t most) {
  if (state_ != State::kOpen || !queue_.empty() || lending()) return 0;
  restOwed_ = false;
  const auto copy = [&](MutableBytes to, Bytes from) {
    from.size() < kBulkSize ? void(std::memcpy(to.data(), from.data(), from.size()))
                            : channel_.pair().copyBulk(to, from);
  };
  return sendData(std::min(bytes.size(), most), [&](MutableBytes out, size_t) { bytes.take(out, copy); });
}

void SendHalf::onOverflow(size_t size) {
  if (state_ == State::kOpen) restOwed_ = false;
  overflowed_ = true;
  size_.onOverflow(size);
  idle_.restart();
}

// The queue lets a burst be accepted whole, as a kernel's buffer does, so that it leaves while the program
// goes on. A writer that stays ahead of its peer gains nothing from that, and waits instead, which saves a
// copy of each byte. As the queues of a crowd fill, each may take less.
size_t SendHalf::queueLimit() const {
  if (stayingAhead_) return 0;
  // An older peer makes no room for the queue when this end closes, so less of it is risked.
  const size_t own = settings_.sendBuffer / (channel_.has(kCloseNotice) ? 1 : 4);
  const size_t left = kAllQueues - std::min<size_t>(kAllQueues, channel_.counters().unsentBytes);
  return std::min(own, left / 4);
}

bool SendHalf::enqueue(Bytes bytes, bool isSmallWrite) {
  const size_t least = isSmallWrite ? std::min<size_t>(kSmallestQueue, settings_.sendBuffer) : 0;
  if (queue_.size() + bytes.size() > std::max(queueLimit(), least)) return false;
  if (!queue_.append(bytes, budget_.growthLimit())) return false;
  channel_.counters().unsentBytes += bytes.size();
  return true;
}

void SendHalf::clearQueue() {
  channel_.counters().unsentBytes -= queue_.size();
  queue_.clear();
}

size_t SendHalf::write(Bytes bytes, Source source) {
  if (state_ == State::kPeerGone) state_ = State::kClosed;
  if (state_ != State::kOpen) return bytes.size();
  if (source_.open()) return 0;
  size_t taken = source_.takeDone();
  const Bytes rest = bytes.subspan(taken);
  const auto zeroCopy = [&] { return source == Source::kStable && wantsZeroCopy(rest.size()); };
  if (zeroCopy()) advertise(rest);
  if (!source_.open() && !zeroCopy()) {
    const auto copy = [&](MutableBytes out, size_t offset) {
      std::memcpy(out.data(), &rest[offset], out.size());
    };
    size_t copied = queue_.empty() ? sendData(rest.size(), copy) : 0;
    const bool isSmallWrite = !restOwed_ && rest.size() <= kSmallWrite;
    if (copied < rest.size() && enqueue(rest.subspan(copied), isSmallWrite)) copied = rest.size();
    source_.onCopied(copied);
    taken += copied;
  }
  restOwed_ = taken < bytes.size();
  return taken;
}

void SendHalf::end() {
  if (state_ == State::kOpen) state_ = State::kEnding;
  if (state_ == State::kPeerGone) state_ = State::kClosed;
  restOwed_ = false;
}

void SendHalf::release(bool resets) {
  if (state_ == State::kOpen) state_ = resets || restOwed_ ? State::kAbandoned : State::kEnding;
  restOwed_ = false;
}

void SendHalf::abort() {
  clearQueue();
  state_ = State::kAbandoned;
}

bool SendHalf::wantsZeroCopy(size_t size) {
  return settings_.zeroCopyThreshold > 0 && size > settings_.zeroCopyThreshold && channel_.has(kZeroCopy) &&
         !source_.mustCopy() && channel_.readDepths().responderResources > 0;
}

void SendHalf::advertise(Bytes bytes) {
  if (!queue_.empty() || !canSendPayload()) return;
  bytes = bytes.first(std::min(bytes.size(), AdvertSource::kLargestAdvert));
  const std::optional<RemoteRange> range = channel_.rdma()->expose(bytes);
  if (!range) return source_.copyInstead(bytes.size());

  constexpr uint32_t kSize = kSrcAvailSize + AdvertSource::kInlineSize;
  const MutableBytes message = channel_.begin(kSize, kSize);
  if (message.empty()) return channel_.rdma()->revoke();
  std::memcpy(&message[kSrcAvailSize], bytes.data(), AdvertSource::kInlineSize);
  channel_.commit(Mid::kSrcAvail, {static_cast<uint32_t>(bytes.size()), *range}, message);
  onPayloadSent(AdvertSource::kInlineSize);
  source_.onAdvertised(bytes.size(), channel_.credits().lastSent(), settings_.cancelAfter);
}

[[gnu::hot]] void SendHalf::onAcknowledged(uint32_t sequence) {
  if (unacked_ && isAfter(lastPayloadSequence_, sequence)) return;
  unacked_ = false;
  backlogged_ = backlogged_ && hasPayload();
  stayingAhead_ = stayingAhead_ && hasPayload();
}

const char* SendHalf::onResizeAck(uint32_t size) {
  const uint32_t before = size_.limit();
  const bool refusedShrink = size_.shrinking() && size > before;
  if (!size_.onAck(size)) return "a ChRcvBufAck that nothing asked for";
  if (size_.limit() != before) resizes_++;
  // A peer with no memory for small buffers is asked less and less often.
  refusedShrinks_ = refusedShrink ? std::min(refusedShrinks_ + 1, kMostShrinkDoublings) : 0;
  size_.large() && channel_.has(kShrink) ? idle_.start(settings_.shrinkAfter * (1 << refusedShrinks_))
                                         : idle_.stop();
  return nullptr;
}

const char* SendHalf::onAdvertAnswer(const Message& message) {
  if (!source_.concerns(message.header)) return nullptr;
  if (message.header.mid == Mid::kSendSm) {
    source_.onSendSm();
    size_.onAdvertDeclined();
  } else {
    const uint32_t size = message.extension.size;
    if (!source_.onReadReport(size)) return "a RdmaRdCompl for more than was offered";
    zeroCopyBytes_ += size;
    channel_.counters().zeroCopyBytes += size;
    channel_.counters().bytesSent += size;
  }
  if (source_.open()) return nullptr;
  channel_.rdma()->revoke();
  sent_ += source_.done();
  return nullptr;
}

void SendHalf::onClosed(int error, bool peerClosedInOrder) {
  if (state_ >= State::kPeerGone) return;
  const bool unaware = peerClosedInOrder && !unacked_ && !restOwed_ && queue_.empty();
  state_ = unaware ? State::kPeerGone : State::kClosed;
  error_ = error;
  clearQueue();
  unconfirmed_.clear();
  // Now, since the program may reuse that memory as soon as it hears of the failure.
  if (source_.open() && channel_.attached()) channel_.rdma()->revoke();
  source_ = {};
}

// The answer that ends an advert acknowledges all that came before it, so these bytes have no gap.
bool SendHalf::suspend() {
  bool whole = true;
  channel_.forEachUnconfirmed([&](const Message& message, Bytes payload) {
    if (message.header.mid == Mid::kData) whole = whole && unconfirmed_.appendPaidFor(payload);
  });
  source_.onPathLost();
  size_ = {};
  size_.start(kSmallBufferSize, false);
  idle_.stop();
  return whole;
}

Failure SendHalf::resume(uint64_t received, bool gotDisConn) {
  const uint64_t advertised = source_.open() ? source_.size() : 0;
  if (received < confirmed())
    return {Cause::kBroken, ENETRESET, "the peer's adapter lost bytes that it had acknowledged"};
  if (received > sent_ + advertised || (gotDisConn && (state_ != State::kEnded || received != sent_)))
    return {Cause::kProtocol, EPROTO, "a Resume for more than was sent"};
  if (source_.open()) source_.onResumed(received - std::min(received, sent_));
  unconfirmed_.drop(std::min(received, sent_) - confirmed());
  channel_.counters().unsentBytes += unconfirmed_.size();
  queue_.prepend(unconfirmed_);
  sent_ = received;
  if (state_ == State::kEnded && !gotDisConn) state_ = State::kEnding;
  onAcknowledged(lastPayloadSequence_);
  return {};
}

Time SendHalf::onRound(Time now) {
  stayingAhead_ = hasPayload();
  backlogged_ = backlogged_ || stayingAhead_;
  // A writer that only waits for the fabric to have room is not idle, so its buffers must not shrink.
  if (idle_.expired(now) && hasPayload() && channel_.credits().allowPayload()) idle_.restart();
  if (idle_.expired(now)) {
    size_.onIdle();
    idle_.stop();
  }
  return std::min(idle_.deadline(), source_.onRound(now));
}

bool SendHalf::sendPayload() {
  const size_t sent = sendData(queue_.size(), [&](MutableBytes out, size_t) { queue_.take(out); });
  channel_.counters().unsentBytes -= sent;
  if (sent > 0 && !hasPayload()) stayingAhead_ = false;
  if (state_ == State::kEnding && queue_.empty() && channel_.sendControl(Mid::kDisConn))
    state_ = State::kEnded;
  return sent > 0;
}

void SendHalf::sendRequests(bool mayResize) {
  const bool starved =
      std::exchange(overflowed_, false) || (hasPayload() && !channel_.credits().allowPayload());
  if (starved && !starved_) channel_.counters().creditStalls++;
  starved_ = starved;
  // Credits go to payload first.
  if (hasPayload() && !starved) return;

  if (source_.cancelDue() && channel_.sendControl(Mid::kSrcAvailCancel)) source_.onCancelSent();
  if (!mayResize) return;
  const std::optional<uint32_t> size = size_.requestDue(starved, settings_.maxRecvSize);
  if (size && channel_.sendControl(Mid::kChRcvBuf, *size)) size_.onRequestSent(*size);
  while (size_.fillerDue() && channel_.has(kSafeCredits) && channel_.sendControl(Mid::kData))
    size_.onFillerSent();
}

}  // namespace sdp
