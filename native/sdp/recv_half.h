#pragma once

#include "sdp/advert_sink.h"
#include "sdp/channel.h"
#include "sdp/inbox.h"
#include "sdp/recv_size.h"
#include "sdp/timeout.h"

namespace sdp {

// The direction from the peer to this program: the buffers posted for it, and the bytes not yet read.
class RecvHalf {
 public:
  enum class State : uint8_t {
    kOpen,
    kDiscarding,  // the program has let go, and nothing has come since
    kDiscarded,   // bytes were thrown away unread, of which the peer must hear by a reset
    kEnded,       // the stream ended in good order, after the unread bytes
    kBroken,      // it ended in an error, after the unread bytes
  };

  RecvHalf(Channel& channel, Budget& budget, const Settings& settings)
      : channel_(channel),
        settings_(settings),
        budget_(budget),
        tuner_(budget, settings),
        ring_(channel, budget, tuner_),
        size_(channel, ring_, tuner_, settings),
        sink_(budget, settings),
        inbox_(budget) {}

  // Posts the first buffers.
  Failure open();
  // Gives every buffer back to the queue pair, before that is destroyed. Unread bytes stay, unless
  // the heap has run out, and then it returns false.
  bool close();

  // For a stream that changes its path: the same as close(), and then the first buffers of the next.
  [[nodiscard]] bool suspend();
  Failure reopen() { return ring_.reopen(inbox_); }
  // The stream's offset.
  uint64_t received() const { return received_; }

  State state() const { return state_; }
  // Whether the peer has said that it will send no more.
  bool gotDisConn() const { return gotDisConn_; }
  size_t unread() const { return inbox_.size(); }
  // Whether the program has read all that the peer has sent or advertised.
  bool caughtUp() const { return inbox_.empty() && !sink_.open(); }
  bool pulling() const { return sink_.open(); }
  // Whether bytes have arrived that neither read() nor pack() has dealt with.
  bool holdsNewBuffers() const { return inbox_.newBuffers() > 0; }
  uint64_t bytesHeld() const { return ring_.bytesHeld() + sink_.bytesHeld() + inbox_.bytesHeld(); }
  uint32_t payloadLimit() const { return ring_.payloadSize(); }
  uint64_t window() const { return tuner_.window(); }
  uint32_t resizes() const { return size_.resizes(); }
  uint64_t zeroCopyBytes() const { return zeroCopyBytes_; }

  size_t read(MutableBytes out);
  // Moves unread bytes out of the receive buffers, so that those can be posted again. Says whether
  // there were any.
  bool pack();
  // The program has let go.
  void release();

  // The peer's messages. A handler returns the rule that the peer broke, or null. Each buffer that arrives
  // goes to onBufferUsed(), and then to keep() or recycle().
  void onBufferUsed() { ring_.onBufferUsed(); }
  const char* onPayload(const Message& message);
  const char* onResizeRequest(uint32_t size) { return size_.onRequest(size); }
  void onPeerClosing() { tuner_.onPeerClosing(); }
  // Whether the peer has sent all that it will, and will read nothing more.
  bool peerClosed() const { return gotDisConn_ && tuner_.peerClosing(); }
  const char* onDisConn();
  void onAdvertCancel() { sink_.onCancel(); }
  void keep(Bytes payload, Buffer buffer);
  void recycle(Buffer buffer) { ring_.takeBack(buffer); }
  void onRead(Buffer buffer);
  void onError() { state_ = State::kBroken; }

  // Each round: reviews its share of memory if that is due, and returns when it next will be.
  Time onRound(Time now);
  // Posts what the window has room for. Before any send, so that each message grants as much as it can.
  void refill();
  bool hasSpareBuffers() const { return ring_.hasSpare(); }
  // Sends what the peer's sending half is waiting for.
  void sendAnswers();
  void sendCreditUpdate();

 private:
  Channel& channel_;
  const Settings& settings_;
  const Budget& budget_;
  Autotuner tuner_;
  ReceiveRing ring_;
  RecvSize size_;
  AdvertSink sink_;
  Inbox inbox_;
  Timeout review_;
  uint64_t received_ = 0;
  uint64_t zeroCopyBytes_ = 0;
  State state_ = State::kOpen;
  bool gotDisConn_ = false;
};

}  // namespace sdp
