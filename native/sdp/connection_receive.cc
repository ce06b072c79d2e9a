// Messages in. Each handler returns the rule that the peer broke, or null.
#include <cerrno>

#include "sdp/connection.h"

namespace sdp {

size_t Connection::read(MutableBytes out) {
  const size_t size = inbox_.take(out);
  transmit();
  return size;
}

void Connection::onReceive(Buffer buffer, uint32_t length) {
  ring_.onReceive();
  if (state_ == State::kClosed) return ring_.takeBack(buffer);
  wake();
  lastHeardAt_ = stack_.now();

  const Bytes bytes{buffer.data, length};
  Message message;
  const char* violation = decodeMessage(bytes, message) ? handle(message) : "a malformed message";
  if (violation == nullptr && message.payloadSize() > 0 && owner_ != nullptr) {
    return inbox_.add(bytes.last(message.payloadSize()), buffer, ring_);
  }
  ring_.takeBack(buffer);
  if (violation != nullptr) breakOff(violation);
}

const char* Connection::handle(const Message& message) {
  const Header& header = message.header;
  if (!credits_.receive(header)) return "a message out of sequence";
  stack_.counters().received.count(header);
  if (state_ == State::kAccepting) open();
  if (!isAfter(lastPayloadSequence_, header.mseqAck)) unackedBytes_ = 0;

  switch (header.mid) {
    case Mid::kData: return message.payloadSize() > 0 ? handlePayload(message) : nullptr;
    case Mid::kSrcAvail: return handlePayload(message);
    case Mid::kChRcvBuf:
    case Mid::kChRcvBufAck: return handleResize(message);
    case Mid::kDisConn:
      if (peerEnded_ || sink_.open()) return "a DisConn out of place";
      peerEnded_ = true;
      return nullptr;
    case Mid::kAbortConn: fail({Cause::kBroken, ECONNRESET}); return nullptr;
    default: return handleZeroCopyAnswer(message);
  }
}

const char* Connection::handlePayload(const Message& message) {
  const uint32_t size = message.payloadSize();
  if (peerEnded_) return "payload after DisConn";
  if (sink_.open()) return "payload during a SrcAvail";
  if (!ring_.admitPayload(size)) return "more payload than was granted";
  stack_.counters().bytesReceived += size;
  if (owner_ == nullptr) resetSoon();
  if (message.header.mid == Mid::kData) return nullptr;

  const auto& [total, range] = message.extension;
  if (!has(kZeroCopy) || total < size) return "a SrcAvail out of place";
  const uint32_t depth = owner_ == nullptr ? 0 : readDepths().initiatorDepth;
  sink_.start(*pair_, {range.address + size, range.key}, total - size, depth);
  return nullptr;
}

const char* Connection::handleResize(const Message& message) {
  const uint32_t size = message.extension.size;
  if (message.header.mid == Mid::kChRcvBufAck) {
    const uint32_t before = sendSize_.limit();
    if (!sendSize_.onAck(size)) return "a ChRcvBufAck that nothing asked for";
    if (sendSize_.limit() != before) resizes_++;
    return nullptr;
  }
  if (ring_.resizing()) return "a second ChRcvBuf";
  Counters& counters = stack_.counters();
  // What lies in buffers came in this round, and doesn't show that the reader has stalled.
  switch (ring_.resize(size, inbox_.spilled())) {
    case ReceiveRing::Resize::kRefused: counters.resizesRefused++; return nullptr;
    case ReceiveRing::Resize::kGrown: counters.resizesGranted++; break;
    case ReceiveRing::Resize::kShrunk: counters.shrinks++; break;
  }
  resizes_++;
  return nullptr;
}

const char* Connection::handleZeroCopyAnswer(const Message& message) {
  if (!has(kZeroCopy)) return "zero copy, which was not agreed";
  if (message.header.mid == Mid::kSrcAvailCancel) {
    sink_.onCancel();
    return nullptr;
  }
  if (!source_.concerns(message.header)) return nullptr;
  if (message.header.mid == Mid::kSendSm) {
    source_.onSendSm();
  } else {
    const uint32_t size = message.extension.size;
    if (!source_.onReadReport(size)) return "a RdmaRdCompl for more than was offered";
    zeroCopyBytes_ += size;
    stack_.counters().zeroCopyBytes += size;
    stack_.counters().bytesSent += size;
  }
  if (!source_.open()) pair_->revoke();
  return nullptr;
}

void Connection::onRead(Buffer buffer) {
  const Bytes bytes = sink_.onRead(buffer);
  wake();
  if (state_ == State::kClosed || owner_ == nullptr) return sink_.takeBack(buffer);
  zeroCopyBytes_ += bytes.size();
  stack_.counters().zeroCopyBytes += bytes.size();
  stack_.counters().bytesReceived += bytes.size();
  inbox_.add(bytes, buffer, sink_);
}

}  // namespace sdp
