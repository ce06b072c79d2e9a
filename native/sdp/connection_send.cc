// Messages out: what is sent next, given the credits.
#include <algorithm>
#include <cstring>

#include "sdp/connection.h"

namespace sdp {
namespace {

// However far ahead of the peer a writer is, this much may queue, so that small writes share a message.
constexpr size_t kSmallestQueue = 16 << 10;
constexpr uint32_t kSmallestMessage = 64;

}  // namespace

MutableBytes Connection::beginMessage(uint32_t least, uint32_t wanted) {
  const MutableBytes message = sendQueueFull_ ? MutableBytes{} : pair_->beginSend(least, wanted);
  sendQueueFull_ = message.empty();
  return message;
}

void Connection::onSendProgress() {
  sendQueueFull_ = false;
  wake();
}

void Connection::commitMessage(Mid mid, const Extension& extension, MutableBytes message) {
  const Header header = credits_.spend(mid, message.size(), ring_.posted());
  encodeMessage(header, extension, message);
  pair_->commitSend();
  commitDue_ = false;
  stack_.counters().sent.count(header);

  const size_t payload = message.size() - payloadOffset(mid);
  if (payload == 0) return;
  stack_.counters().bytesSent += payload;
  unackedBytes_ += payload;
  lastPayloadSequence_ = header.mseq;
  lastPayloadAt_ = stack_.now();
  sendSize_.onPayloadSent();
  // A peer that still reads is waited for.
  if (owner_ == nullptr && !resetWanted_) giveUpAt_ = stack_.now() + settings_.closeTimeout;
}

bool Connection::sendEmpty(Mid mid, uint32_t size) {
  const MutableBytes message = beginMessage(payloadOffset(mid), payloadOffset(mid));
  if (!message.empty()) commitMessage(mid, {.size = size}, message);
  return !message.empty();
}

bool Connection::sendControl(Mid mid, uint32_t size) {
  return credits_.available() >= Credits::kForControl && sendEmpty(mid, size);
}

// Sends up to `size` bytes, which `fill` copies to where it is told. Returns how many.
template <typename Fill>
size_t Connection::sendData(size_t size, Fill fill) {
  size_t sent = 0;
  while (sent < size && canSendPayload()) {
    const uint32_t wanted = kHeaderSize + std::min<size_t>(size - sent, sendSize_.limit());
    const MutableBytes message = beginMessage(std::min(wanted, kSmallestMessage), wanted);
    if (message.empty()) break;
    fill(message.subspan(kHeaderSize), sent);
    commitMessage(Mid::kData, {}, message);
    sent += message.size() - kHeaderSize;
  }
  return sent;
}

size_t Connection::sendDirect(Bytes bytes) {
  if (!queue_.empty()) return 0;
  if (ring_.hasSpare()) ring_.refill(inbox_);
  return sendData(bytes.size(), [&](MutableBytes out, size_t offset) {
    std::memcpy(out.data(), &bytes[offset], out.size());
  });
}

// A writer that is already far ahead waits instead of queueing, which saves a copy of every byte of a bulk
// stream.
size_t Connection::queueLimit() const {
  const size_t limit = stack_.budget().tight() ? 0 : settings_.sendBuffer;
  return std::max(limit - std::min<size_t>(limit, unackedBytes_),
                  std::min<size_t>(kSmallestQueue, settings_.sendBuffer));
}

size_t Connection::write(Bytes bytes) {
  if (state_ != State::kOpen) {
    forgiveOneWrite_ = false;
    return bytes.size();
  }
  if (source_.open()) return 0;
  size_t taken = source_.takeDone();
  const Bytes rest = bytes.subspan(taken);
  if (shouldLend(rest.size())) lend(rest);
  if (!source_.open() && !shouldLend(rest.size())) {
    size_t copied = sendDirect(rest);
    if (copied < rest.size() && queue_.size() + rest.size() - copied <= queueLimit()) {
      queue_.append(rest.subspan(copied));
      copied = rest.size();
    }
    source_.onCopied(copied);
    taken += copied;
  }
  finishWrite(taken < bytes.size());
  return taken;
}

void Connection::push(Bytes bytes) {
  forgiveOneWrite_ = false;
  if (state_ != State::kOpen) return;
  const size_t sent = sendDirect(bytes);
  if (sent < bytes.size()) queue_.append(bytes.subspan(sent));
  finishWrite(false);
}

void Connection::finishWrite(bool leftSome) {
  // A write that went straight out has made nothing else due.
  if (!leftSome && !writerWaiting_ && queue_.empty()) return pair_->flush();
  writerWaiting_ = leftSome;
  transmit();
}

bool Connection::shouldLend(size_t size) {
  return settings_.zeroCopyThreshold > 0 && size > settings_.zeroCopyThreshold && has(kZeroCopy) &&
         !source_.mustCopy() && readDepths().responderResources > 0;
}

void Connection::lend(Bytes bytes) {
  if (!queue_.empty() || !canSendPayload()) return;
  bytes = bytes.first(std::min(bytes.size(), AdvertSource::kLargestAdvert));
  const std::optional<RemoteRange> range = pair_->expose(bytes);
  if (!range) return source_.copyInstead(bytes.size());

  constexpr uint32_t kSize = kSrcAvailSize + AdvertSource::kInlineSize;
  const MutableBytes message = beginMessage(kSize, kSize);
  if (message.empty()) return pair_->revoke();
  std::memcpy(&message[kSrcAvailSize], bytes.data(), AdvertSource::kInlineSize);
  commitMessage(Mid::kSrcAvail, {static_cast<uint32_t>(bytes.size()), *range}, message);
  source_.onLent(bytes.size(), credits_.lastSent(), stack_.now() + settings_.cancelAfter);
  wakeAt(source_.deadline());
}

// Sends all that is due. Reposting comes first, so that each message grants as much as it can.
void Connection::transmit() {
  if (state_ != State::kOpen) return;
  ring_.refill(inbox_);
  if (sink_.open() && inbox_.size() < ring_.window()) sink_.pull();
  sendAnswers();
  sendPayload();

  const bool hasPayload = !queue_.empty() || (writerWaiting_ && !source_.open());
  const bool starved = hasPayload && !credits_.allowPayload();
  if (starved && !starved_) stack_.counters().creditStalls++;
  starved_ = starved;
  if (starved || !hasPayload) sendRequests(starved);
  sendUpdate();
  pair_->flush();
  updateWill();
}

void Connection::sendAnswers() {
  if (ring_.ackDue() && sendControl(Mid::kChRcvBufAck, ring_.payloadSize())) ring_.onAckSent();
  if (sink_.reportDue() > 0 && sendControl(Mid::kRdmaRdCompl, sink_.reportDue())) sink_.onReportSent();
  if (sink_.sendSmDue() && sendControl(Mid::kSendSm)) sink_.onSendSmSent();
}

void Connection::sendPayload() {
  sendData(queue_.size(), [&](MutableBytes out, size_t) { queue_.take(out); });
  if (endWanted_ && !endSent_ && queue_.empty() && sendControl(Mid::kDisConn)) {
    endSent_ = true;
    wake();
  }
}

void Connection::sendRequests(bool starved) {
  if (source_.cancelDue(stack_.now()) && sendControl(Mid::kSrcAvailCancel)) source_.onCancelSent();
  if (endSent_ && peerEnded_) return;
  const std::optional<uint32_t> size = sendSize_.requestDue(starved, settings_.maxRecvSize);
  if (size && sendControl(Mid::kChRcvBuf, *size)) sendSize_.onRequestSent(*size);
  while (sendSize_.fillerDue() && has(kSafeCredits) && sendControl(Mid::kData)) sendSize_.onFillerSent();
}

void Connection::sendUpdate() {
  const uint32_t posted = ring_.posted();
  // While the program works through a batch, one update for each half of the ring keeps the peer busy.
  if (inbox_.holdsBuffers() && posted < credits_.granted() + (ring_.depth() + 1) / 2 && !commitDue_) return;
  if (endSent_ && peerEnded_) return;
  if ((commitDue_ || credits_.updateDue(posted)) && credits_.available() >= Credits::kForUpdate) {
    sendEmpty(Mid::kData, 0);
  }
}

}  // namespace sdp
