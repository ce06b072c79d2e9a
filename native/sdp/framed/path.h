#pragma once

#include <deque>

#include "sdp/connection.h"
#include "sdp/framed/messages.h"

namespace sdp::framed {

// One queue pair's worth of a stream between hosts. It carries some stretches of the stream, in rising order,
// and a Seek message says where each begins.
class Path final : private Connection::Owner {
 public:
  // All only record what happened.
  class Events {
   public:
    // `isNews` is for anything but bytes and credits.
    virtual void onPathActivity(bool isNews) = 0;
    // The last chance to call unconfirmed().
    virtual void onPathClosing(Path& path) = 0;

   protected:
    ~Events() = default;
  };

  // In a Leave message, this says that the sender has closed its socket.
  static constexpr uint64_t kLeavesForGood = 1;

  // Both ends sign the handshake with `secret`. Call dial() or accept() next.
  Path(Stack& stack, Settings settings, Events& events, const Request& request, const Secret& secret);
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  ~Path() { connection_.abort(); }

  void dial(Fabric& fabric, const DialOptions& options);
  void accept(std::unique_ptr<QueuePair> pair, const Tuning& tuning);

  Connection& connection() const { return connection_; }
  const Request& request() const { return request_; }
  bool dialled() const { return dialled_; }
  // The listener has answered, and waits for commit().
  bool answered() const { return connection_.state() == Connection::State::kAnswered; }
  bool open() const { return connection_.state() == Connection::State::kOpen && !retiring_; }
  // It is open, or may yet be.
  bool usable() const { return !closed() && !retiring_; }
  bool closed() const { return connection_.gone(); }
  // The same at both ends of the queue pair, and not at the ends of two that somebody has spliced.
  uint64_t digest() const;
  // Disconnects. What has arrived can still be read.
  void retire();

  // Sending. The stream's offset after the last byte sent, and the one below which the peer has every byte
  // that this path could matter for.
  uint64_t sentTo() const { return sentTo_; }
  uint64_t confirmedTo() const;
  // The bytes between those two. They are good until the queue pair is next used.
  std::vector<Bytes> unconfirmed() const;
  // Makes `offset` >= sentTo() the place of the next byte. False if there is no credit for that.
  bool seek(uint64_t offset);
  size_t send(Gather& bytes);
  // The same, but the peer may read the bytes in place, and later calls then return their count.
  size_t lend(Bytes bytes);
  // Whether the peer's adapter has left a send unacknowledged for longer than the queue pair's retries should
  // last. Soft-RoCE takes the highest retry count for endless, and so would never say so itself. Call it now
  // and then for as long as awaitsAcknowledgement().
  bool isSilent(Time now);
  bool awaitsAcknowledgement() const { return silentSince_ != kNever; }
  bool lending() const { return connection_.sendHalf().lending(); }

  // Receiving. Takes bytes from `offset` on, if it has the one at `offset`. Earlier ones are dropped.
  size_t read(uint64_t offset, MutableBytes out);
  bool has(uint64_t offset);

  // Whether both holders of the TCP connection are known to be its ends.
  bool trusted = false;
  // What the peer has said on it.
  std::optional<uint64_t> endsAt;
  bool wantsToLeave = false;
  bool peerClosed = false;

 private:
  struct Seek {
    uint64_t after;  // so many bytes on this path
    uint64_t offset;
  };

  void onActivity(Connection& connection) override;
  bool readsSoon() const override { return true; }
  void onClosing() override { events_.onPathClosing(*this); }
  const char* onJoinMessage(Mid mid, uint64_t offset) override;
  std::vector<std::byte> requestData(const Connection& connection, const Hello& own) override;
  void amendHello(const Connection& connection, Hello& own) override;
  Failure checkHelloAck(const Connection& connection, const Hello& peer) override;
  size_t stretchLeft();

  Events& events_;
  Connection& connection_;
  Request request_;
  Secret secret_;
  std::deque<Seek> seeks_;
  uint64_t taken_ = 0;
  uint64_t nextRead_ = 0;  // the stream's offset of the oldest unread byte
  uint64_t stretchStart_ = 0;
  uint64_t sentTo_ = 0;
  uint64_t sent_ = 0;      // in all stretches
  uint64_t progress_ = 0;  // the bytes acknowledged and received, as of silentSince_
  Time silentSince_ = kNever;
  Connection::State lastState_ = Connection::State::kDialing;
  uint32_t lastResizes_ = 0;
  bool dialled_ = false;
  bool retiring_ = false;
};

}  // namespace sdp::framed
