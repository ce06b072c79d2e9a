#pragma once

#include <memory>
#include <optional>

#include "sdp/recv_half.h"
#include "sdp/resume/resumable.h"
#include "sdp/send_half.h"
#include "sdp/stack.h"

namespace sdp {

// One SDP byte stream, on one queue pair at a time. It joins a sending and a receiving half, and owns what
// concerns both: the handshake and the close. A Dialer or an Acceptor makes it and hands it over open. Its
// owner then reads and writes at any time, looks again at each onActivity(), and lets go with close() or
// abort().
class Connection final : public Task, private QueuePairEvents {
 public:
  class Owner {
   public:
    virtual void onActivity(Connection& connection) = 0;
    // Whether unread bytes may stay in the receive buffers after onActivity(), which saves copying them but
    // holds the peer up. An owner that says so, and then leaves some, calls wake().
    virtual bool readsSoon() const { return false; }
    // During the handshake, for an owner that has more to say or to demand than the stream does.
    virtual void amendHello(const Connection& /*connection*/, Hello& /*own*/) {}
    virtual Failure checkHelloAck(const Connection& /*connection*/, const Hello& /*peer*/) { return {}; }
    virtual std::vector<std::byte> requestData(const Connection& connection, const Hello& own);
    // For the path of a stream between hosts. The first comes from inside a fabric's event, as the connection
    // is about to close. The second returns the rule that the peer broke, or null.
    virtual void onClosing() {}
    virtual const char* onJoinMessage(Mid /*mid*/, uint64_t /*offset*/) { return "a message out of place"; }

   protected:
    ~Owner() = default;
  };

  enum class State : uint8_t {
    kDialing,
    kAnswered,   // the server has accepted, and waits for commit()
    kAccepting,  // waits for the client to commit
    kNeverOpened,
    kOpen,
    kResetting,  // sends what it had accepted, and then disconnects without waiting for the peer
    kClosed,     // nothing more will be sent or arrive, but unread bytes can still be read
  };

  struct Info {
    uint32_t sendCredits, recvCredits, sendSize, recvSize, resizes, moves;
    uint64_t recvWindow, bufferBytes, unsentBytes, unreadBytes, zeroCopyBytes;
    bool sentEnd, receivedEnd, paused;
  };

  Connection(Stack& stack, const Settings& settings, Owner& owner);
  ~Connection() override;

  // Setting up. A failure shows as kNeverOpened at the next onActivity().
  void dial(Fabric& fabric, const DialOptions& options);
  // For a queue pair that needs no route.
  void dial(std::unique_ptr<QueuePair> pair);
  void commit();
  void accept(std::unique_ptr<QueuePair> pair, const Hello& peer, Time timeout, const Tuning& tuning);
  void setOwner(Owner& owner);

  State state() const { return state_; }
  bool wasOpen() const { return state_ >= State::kOpen; }
  bool gone() const { return state_ == State::kClosed || state_ == State::kNeverOpened; }
  // Empty after an orderly close.
  const Failure& failure() const { return failure_; }
  const Address& localAddress() const { return local_; }
  const Address& peerAddress() const { return peer_; }
  Tuning tuning() const { return channel_.tuning(); }
  Info info() const;
  uint32_t resizes() const { return send_.resizes() + recv_.resizes(); }
  uint32_t moves() const { return resumable_ ? resumable_->moves() : 0; }
  bool resumable() const { return resumable_ && resumable_->started(); }
  const SendHalf& sendHalf() const { return send_; }
  const RecvHalf& recvHalf() const { return recv_; }

  size_t unread() const { return recv_.unread(); }
  size_t read(MutableBytes out);
  // Once nothing is unread: whether the stream has ended in good order, or else the errno that broke it, or
  // 0.
  bool peerEnded() const { return recv_.state() == RecvHalf::State::kEnded; }
  int readError() const { return peerEnded() ? 0 : failure_.error; }

  // A joined stream writes with these three, which never queue or wait. send() takes what it can, which is
  // room() unless the fabric is short of memory. What went another way counts as demand for larger buffers.
  size_t room() const { return state_ == State::kOpen ? send_.room() : 0; }
  size_t send(Gather& bytes, size_t most = SIZE_MAX);
  void onOverflow(size_t size);
  // These are for the path of a stream between hosts. False if there is no credit for the message now.
  bool sendJoinMessage(Mid mid, uint64_t offset);
  // The payload that the peer's adapter may lack, oldest first, and a limit on that.
  std::vector<Bytes> unconfirmed() const;
  void limitUnconfirmed(size_t most) { channel_.rdma()->limitKeptSends(most); }
  // As QueuePair's.
  bool drained() const { return !live() || channel_.pair().drained(); }
  // Closes it, but only after every message that has arrived has been taken in.
  void hangUp();

  // A program writes only while writeError() is 0, and the sending half is not blocked().
  int writeError() const { return send_.error(); }
  // Returns how many bytes it took. Later, offer the rest and nothing else. The peer may be reading
  // that in place meanwhile, unless it is kTransient.
  size_t write(Bytes bytes, SendHalf::Source source = SendHalf::Source::kStable);
  // Half close, which follows all that was accepted.
  void end();
  // Probes the peer's host after each `interval` of silence. Zero stops it.
  void setKeepAlive(Time interval);

  // As close(2): what was accepted is still sent. The peer sees an orderly end, unless bytes were left unread
  // or a write was left unfinished. After either of these two, the program's memory is out of the peer's
  // reach and the connection must not be touched.
  void close();
  // A reset, with nothing more sent.
  void abort();

 private:
  bool live() const { return state_ == State::kOpen || state_ == State::kResetting; }
  bool displaced() const { return resumable_ && resumable_->displaced(); }
  bool onPath() const { return live() && !displaced(); }
  bool bothEnded() const { return send_.state() == SendHalf::State::kEnded && recv_.gotDisConn(); }

  void run(Time now) override;
  bool hasUnsent() override;
  void runTimeouts(Time now);
  void transmit();

  Hello hello() const;
  bool mayResume(uint8_t peerFeatures);
  resume::Resumable::Parts parts() { return {*this, *this, channel_, send_, recv_, settings_}; }
  void start(const Hello& peer);
  void open();

  void onRouted() override;
  void onEstablished(Bytes reply) override;
  void onReceive(Buffer buffer, uint32_t length) override;
  void onRead(Buffer buffer) override;
  void onSendProgress() override;
  void onClosed(const Failure& failure) override;
  const char* handle(const Message& message, Bytes bytes);

  void beginReset();
  void finishIfDone();
  bool worthResuming(const Failure& failure) const;
  void onBroken(const Failure& failure);
  void finish(Failure failure);
  void disconnect();

  Settings settings_;
  Owner* owner_;
  Channel channel_;
  SendHalf send_;
  RecvHalf recv_;
  std::unique_ptr<resume::Resumable> resumable_;  // from when there is a ticket
  Tuning requested_;
  Failure failure_;
  Address local_;
  Address peer_;
  Timeout giveUp_;  // on a handshake or a close
  Timeout keepAlive_;
  State state_ = State::kDialing;
  bool wantsTicket_ = false;
  bool sentAbort_ = false;
};

}  // namespace sdp
