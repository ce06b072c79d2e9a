#pragma once

#include <memory>
#include <optional>

#include "sdp/counters.h"
#include "sdp/credits.h"
#include "sdp/hello.h"

namespace sdp {

// What a connection's two halves share: the queue pair, and the credits that each message in either direction
// spends and grants.
class Channel {
 public:
  explicit Channel(Counters& counters) : counters_(counters) {}

  void attach(std::unique_ptr<QueuePair> pair) {
    pair_ = std::move(pair);
    readDepths_.reset();
  }
  // Disconnects.
  void detach() {
    pair_.reset();
    posted_ = 0;
  }
  bool attached() const { return pair_ != nullptr; }
  QueuePair& pair() const { return *pair_; }
  RdmaOperations* rdma() const { return attached() ? pair_->rdma() : nullptr; }
  Tuning tuning() const { return rdma() != nullptr ? rdma()->tuning() : Tuning{}; }
  // The same, but it asks the device only once.
  const Tuning& readDepths();

  // Call with the first receives posted. `features` are those that both ends offered.
  void start(uint8_t features, uint32_t firstSequence, uint32_t peerPosted);
  // For a stream that goes on over another queue pair: detach(), with no credits until restart().
  void suspend();
  void restart(uint32_t firstSequence, uint32_t peerPosted) { start(features_, firstSequence, peerPosted); }
  // Once the queue pair has closed: each message that the peer may lack, with its payload.
  void forEachUnconfirmed(const std::function<void(const Message&, Bytes)>& visit) const;
  bool has(Feature feature) const { return (features_ & feature) != 0; }
  const Credits& credits() const { return credits_; }
  Counters& counters() const { return counters_; }

  uint32_t posted() const { return posted_; }
  void postReceive(Buffer buffer) {
    pair_->postReceive(buffer);
    posted_++;
  }
  void onBufferUsed() { posted_--; }
  // False for a message out of sequence.
  [[nodiscard]] bool admit(const Header& header);

  bool canSendPayload() const { return credits_.allowPayload() && !awaitsRoom_; }
  // Room for a message, as QueuePair::beginSend gives it, and then the message's header and departure.
  MutableBytes begin(uint32_t least, uint32_t wanted);
  void commit(Mid mid, const Extension& extension, MutableBytes message);
  // For a message ahead of the sequence, which grants the first credits and spends none.
  void commitOpening(Mid mid, MutableBytes message);
  void onSendProgress() { awaitsRoom_ = false; }
  // Each is false if there is no credit or no room for it now.
  bool sendControl(Mid mid, uint32_t size = 0) { return sendControl(mid, Extension{.size = size}); }
  bool sendControl(Mid mid, const Extension& extension);
  bool sendCreditUpdate();

  // The peer must get some message, and any will do.
  void oweMessage() { owesMessage_ = true; }
  void sendOwedMessage() {
    if (owesMessage_) sendControl(Mid::kData);
  }
  // Every later message carries it.
  void setFlag(HeaderFlag flag) { flags_ |= flag; }

 private:
  bool sendEmpty(Mid mid, const Extension& extension);

  Counters& counters_;
  std::unique_ptr<QueuePair> pair_;
  Credits credits_;
  std::optional<Tuning> readDepths_;
  uint32_t posted_ = 0;
  uint8_t features_ = 0;
  uint8_t flags_ = 0;
  bool awaitsRoom_ = false;
  bool owesMessage_ = false;
};

inline bool Channel::admit(const Header& header) {
  if (!credits_.receive(header)) return false;
  counters_.received.count(header);
  return true;
}

inline MutableBytes Channel::begin(uint32_t least, uint32_t wanted) {
  const MutableBytes message = pair_->beginSend(least, wanted);
  if (message.empty()) awaitsRoom_ = true;
  return message;
}

inline void Channel::commit(Mid mid, const Extension& extension, MutableBytes message) {
  Header header = credits_.spend(mid, message.size(), posted_);
  header.flags = flags_;
  encodeMessage(header, extension, message);
  pair_->commitSend();
  owesMessage_ = false;
  counters_.sent.count(header);
}

}  // namespace sdp
