#pragma once

#include <cerrno>

#include "sdp/advert_source.h"
#include "sdp/byte_queue.h"
#include "sdp/channel.h"
#include "sdp/gather.h"
#include "sdp/send_size.h"
#include "sdp/timeout.h"

namespace sdp {

// The direction from this program to the peer: the bytes accepted and not yet sent, and the one record of how
// far the program's current write has come.
class SendHalf {
 public:
  enum class State : uint8_t {
    kOpen,
    kEnding,     // DisConn follows the queue
    kEnded,      // DisConn has been sent
    kAbandoned,  // the queue is still sent, but no DisConn, so the peer will see a reset
    kPeerGone,   // one more write seems to succeed, since TCP learns of a close only from the answer to one
    kClosed,     // the connection has gone
  };

  // Whether a write's memory stays as it is until the write is finished, so that the peer may read it in
  // place.
  enum class Source : uint8_t { kStable, kTransient };

  SendHalf(Channel& channel, Budget& budget, const Settings& settings)
      : channel_(channel), settings_(settings), budget_(budget), queue_(budget), unconfirmed_(budget) {}

  void start(uint32_t peerBufferSize);

  State state() const { return state_; }
  // Whether write() has left some bytes, which the program must offer again.
  bool restOwed() const { return restOwed_; }
  // That, and there is still no room for them.
  bool blocked() const { return restOwed_ && state_ == State::kOpen && !writable(); }
  // The errno that a write would get, or 0.
  int error() const { return state_ == State::kOpen || state_ == State::kPeerGone ? 0 : error_; }
  size_t unsent() const { return queue_.size(); }
  uint64_t bytesHeld() const { return queue_.bytesHeld() + unconfirmed_.bytesHeld(); }
  uint32_t payloadLimit() const { return size_.limit(); }
  uint32_t resizes() const { return resizes_; }
  uint64_t zeroCopyBytes() const { return zeroCopyBytes_; }
  // The peer is reading the program's memory in place.
  bool advertising() const { return source_.open(); }
  // That, or it has yet to tell the program how much the peer has read.
  bool lending() const { return source_.open() || source_.hasDone(); }
  bool resizing() const { return size_.asking(); }
  bool writable() const {
    return state_ == State::kOpen && queue_.empty() && (canSendPayload() || source_.hasDone());
  }
  // Whether it will send nothing more.
  bool finished() const { return queue_.empty() && (state_ == State::kEnded || state_ == State::kAbandoned); }

  // The program's calls: see Connection.
  size_t room() const;
  size_t send(Gather& bytes, size_t most = SIZE_MAX);
  void onOverflow(size_t size);
  size_t write(Bytes bytes, Source source);
  void end();
  // The program has let go. A part of a write never passes for a whole stream, and nor does one that
  // `resets`.
  void release(bool resets);
  // The same, and nothing more is sent.
  void abort();

  // The peer's messages. A handler returns the rule that the peer broke, or null.
  void onAcknowledged(uint32_t sequence);
  const char* onResizeAck(uint32_t size);
  void onResizeOffer(uint32_t size) { size_.onOffer(size); }
  const char* onAdvertAnswer(const Message& message);
  // Whether bytes that were accepted before the previous round are still waiting or unacknowledged.
  bool backlogged() const { return backlogged_; }
  void onClosed(int error, bool peerClosedInOrder);

  // For a stream that changes its path. Once the old one has closed, suspend() takes back what the peer may
  // lack, and is false if the heap has run out. resume() is told what the peer does have.
  [[nodiscard]] bool suspend();
  Failure resume(uint64_t received, bool gotDisConn);
  // The offset below which the peer has everything, as of either of those.
  uint64_t confirmed() const { return sent_ - unconfirmed_.size(); }
  // Between those two: whether any bytes were on their way when the path failed.
  bool leftBytesOnPath() const { return !unconfirmed_.empty() || source_.open(); }
  bool idle() const { return unconfirmed_.empty() && queue_.empty() && !restOwed_; }

  // Each round: checks the timeouts, and returns the next deadline.
  Time onRound(Time now);
  // Sends queued payload, and DisConn if it is due. True if any payload left.
  bool sendPayload();
  // Sends what asks something of the peer's receiving half.
  void sendRequests(bool mayResize);

 private:
  bool canSendPayload() const { return channel_.canSendPayload() && !source_.open(); }
  bool hasPayload() const { return !queue_.empty() || (restOwed_ && !source_.open()); }
  template <typename Fill>
  size_t sendData(size_t size, Fill fill);
  void onPayloadSent(size_t size);
  size_t queueLimit() const;
  bool enqueue(Bytes bytes, bool isSmallWrite);
  void clearQueue();
  bool wantsZeroCopy(size_t size);
  void advertise(Bytes bytes);

  Channel& channel_;
  const Settings& settings_;
  const Budget& budget_;
  ByteQueue queue_;
  ByteQueue unconfirmed_;  // between paths: the last bytes that were sent
  SendSize size_;
  int refusedShrinks_ = 0;  // in a row
  AdvertSource source_;
  Timeout idle_;
  uint64_t sent_ = 0;  // the stream's offset, in which an advert counts once it has ended
  uint64_t zeroCopyBytes_ = 0;
  uint32_t lastPayloadSequence_ = 0;
  uint32_t resizes_ = 0;
  int error_ = EPIPE;
  State state_ = State::kOpen;
  bool restOwed_ = false;
  bool starved_ = false;       // payload is waiting for credits
  bool overflowed_ = false;    // since the last look at whether to ask for larger buffers
  bool stayingAhead_ = false;  // payload was waiting when the last round began
  bool unacked_ = false;       // payload has been sent since the peer was last seen to have it all
  bool backlogged_ = false;
};

}  // namespace sdp
