#pragma once

#include <memory>
#include <optional>

#include "sdp/advert_sink.h"
#include "sdp/advert_source.h"
#include "sdp/credits.h"
#include "sdp/receive_ring.h"
#include "sdp/send_size.h"
#include "sdp/stack.h"

namespace sdp {

// One SDP byte stream on one queue pair. A Dialer or an Acceptor makes it and hands it over open. Its owner
// then calls read() and write() at any time, looks again at each onActivity(), and lets go with close() or
// abort(). Its parts: connection.cc (life), _receive.cc (messages in), _send.cc (messages out), _close.cc
// (endings).
class Connection final : public Task, private QueuePairEvents {
 public:
  class Owner {
   public:
    virtual void onActivity(Connection& connection) = 0;

   protected:
    ~Owner() = default;
  };

  enum class State : uint8_t {
    kDialing,
    kAnswered,   // the server has accepted, and waits for commit()
    kAccepting,  // waits for the client to commit
    kOpen,
    kClosed,  // nothing more will be sent or arrive, but unread bytes can still be read
  };

  struct Info {
    uint32_t sendCredits, recvCredits, sendSize, recvSize, resizes;
    uint64_t recvWindow, bufferBytes, unsentBytes, unreadBytes, zeroCopyBytes;
    bool sentEnd, receivedEnd;
  };

  Connection(Stack& stack, const Settings& settings, Owner& owner);
  ~Connection() override;

  // Setting up. A failure shows as kClosed at the next onActivity().
  void dial(Fabric& fabric, const DialOptions& options);
  void commit();
  void accept(std::unique_ptr<QueuePair> pair, const Hello& peer, Time timeout);
  void setOwner(Owner& owner);

  State state() const { return state_; }
  bool wasOpen() const { return wasOpen_; }
  // Empty after an orderly close.
  const Failure& failure() const { return failure_; }
  const Address& localAddress() const { return local_; }
  const Address& peerAddress() const { return peer_; }
  Tuning tuning() const { return pair_ ? pair_->tuning() : Tuning{}; }
  Info info() const;
  uint32_t resizes() const { return resizes_; }

  size_t unread() const { return inbox_.size(); }
  size_t read(MutableBytes out);
  // Once nothing is unread: whether the stream has ended in good order, or else the errno that broke it, or
  // 0.
  bool peerEnded() const { return peerEnded_; }
  int readError() const { return peerEnded_ ? 0 : failure_.error; }

  // Returns how many bytes it took, and is called only while writeError() is 0. Offer the rest, and nothing
  // else, when writable(). While lending(), the peer is reading the rest in place: it must stay alive and
  // unchanged.
  size_t write(Bytes bytes);
  // Takes all of `bytes`, for a writer that has already promised to. It should stop once full().
  void push(Bytes bytes);
  bool full() const { return queue_.size() > queueLimit(); }
  bool writable() const {
    return state_ == State::kOpen && queue_.empty() && (canSendPayload() || source_.hasDone());
  }
  bool lending() const { return source_.open(); }
  int writeError() const;
  // The owner has accepted bytes which it has yet to push, so dying now would not be an orderly end.
  void setHolding(bool holding);

  // Half close, after every write has been taken. flushed() tells when all their bytes have left the queue.
  void end();
  bool flushed() const { return queue_.empty(); }
  bool lostBytes() const { return lostBytes_; }
  // Probes the peer's host after each `interval` of silence. Zero stops it.
  void setKeepAlive(Time interval);

  // As close(2): what was accepted is still sent. The peer sees an orderly end, unless bytes were left unread
  // or a write was left unfinished. Nothing is lent after either call, and the connection must not be
  // touched.
  void close();
  void abort();

 private:
  static constexpr uint64_t kNoWill = UINT64_MAX;

  void run() override;
  bool hasUnsent() override;
  void runTimers();
  Hello hello() const;
  void start(const Hello& peer);
  void open();
  bool has(Feature feature) const { return (features_ & feature) != 0; }
  const Tuning& readDepths();

  void onRouted() override;
  void onEstablished(Bytes reply) override;
  void onReceive(Buffer buffer, uint32_t length) override;
  void onRead(Buffer buffer) override;
  void onSendProgress() override;
  void onClosed(const Failure& failure, std::optional<uint32_t> will) override;
  const char* handle(const Message& message);
  const char* handlePayload(const Message& message);
  const char* handleResize(const Message& message);
  const char* handleZeroCopyAnswer(const Message& message);

  void transmit();
  void sendAnswers();
  void sendPayload();
  void sendRequests(bool starved);
  void sendUpdate();
  bool sendControl(Mid mid, uint32_t size = 0);
  bool sendEmpty(Mid mid, uint32_t size);
  template <typename Fill>
  size_t sendData(size_t size, Fill fill);
  size_t sendDirect(Bytes bytes);
  void finishWrite(bool leftSome);
  bool shouldLend(size_t size);
  void lend(Bytes bytes);
  MutableBytes beginMessage(uint32_t least, uint32_t wanted);
  void commitMessage(Mid mid, const Extension& extension, MutableBytes message);
  size_t queueLimit() const;
  bool canSendPayload() const { return credits_.allowPayload() && !sendQueueFull_ && !source_.open(); }

  void fail(Failure failure);
  void breakOff(const char* violation);
  void resetSoon();
  void finishIfDone();
  void dropPair();
  void updateWill();

  Settings settings_;
  Owner* owner_;
  std::unique_ptr<QueuePair> pair_;
  Credits credits_;
  ReceiveRing ring_;
  AdvertSink sink_;
  Inbox inbox_;
  SendSize sendSize_;
  AdvertSource source_;
  ByteQueue queue_;

  Failure failure_;
  Address local_;
  Address peer_;
  std::optional<Tuning> readDepths_;
  uint64_t will_ = kNoWill;

  Time giveUpAt_ = kNever;
  Time lastPayloadAt_{};
  Time lastHeardAt_{};
  Time keepAlive_{};

  uint64_t unackedBytes_ = 0;  // payload sent since the peer was last seen to have it all
  uint64_t zeroCopyBytes_ = 0;
  uint32_t lastPayloadSequence_ = 0;
  uint32_t resizes_ = 0;

  State state_ = State::kDialing;
  uint8_t features_ = 0;
  bool wasOpen_ = false;
  bool commitDue_ = false;
  bool writerWaiting_ = false;
  bool holding_ = false;
  bool starved_ = false;
  bool sendQueueFull_ = false;
  bool endWanted_ = false;
  bool endSent_ = false;
  bool peerEnded_ = false;
  bool resetWanted_ = false;
  bool lostBytes_ = false;
  bool forgiveOneWrite_ = false;
};

}  // namespace sdp
