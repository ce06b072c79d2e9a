#include "sdp/channel.h"

namespace sdp {

const Tuning& Channel::readDepths() {
  if (!readDepths_) readDepths_ = tuning();
  return *readDepths_;
}

void Channel::start(uint8_t features, uint32_t firstSequence, uint32_t peerPosted) {
  features_ = features;
  credits_.start(has(kSafeCredits), firstSequence, peerPosted, posted_);
}

void Channel::suspend() {
  detach();
  restart(0, 0);
  readDepths_ = Tuning{};
  awaitsRoom_ = false;
}

void Channel::forEachUnconfirmed(const std::function<void(const Message&, Bytes)>& visit) const {
  if (rdma() == nullptr) return;
  rdma()->forEachKeptSend([&](Bytes bytes) {
    Message message;
    if (decodeMessage(bytes, message) && isAfter(message.header.mseq, credits_.lastAcknowledged()))
      visit(message, bytes.last(message.payloadSize()));
  });
}

void Channel::commitOpening(Mid mid, MutableBytes message) {
  const Header header{mid, static_cast<uint16_t>(posted_), static_cast<uint32_t>(message.size())};
  encodeHeader(header, message);
  pair_->commitSend();
  counters_.sent.count(header);
}

bool Channel::sendEmpty(Mid mid, const Extension& extension) {
  const MutableBytes message = begin(payloadOffset(mid), payloadOffset(mid));
  if (!message.empty()) commit(mid, extension, message);
  return !message.empty();
}

bool Channel::sendControl(Mid mid, const Extension& extension) {
  return credits_.available() >= Credits::kForControl && sendEmpty(mid, extension);
}

bool Channel::sendCreditUpdate() {
  return credits_.available() >= Credits::kForUpdate && sendEmpty(Mid::kData, {});
}

}  // namespace sdp
