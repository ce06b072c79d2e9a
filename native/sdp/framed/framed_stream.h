#pragma once

#include "sdp/framed/death_watch.h"
#include "sdp/framed/leave.h"
#include "sdp/join/diversion.h"

namespace sdp::framed {

// A TCP connection between two hosts, whose bytes take RDMA while that works. Like all of native/sdp it makes
// no system call and reads no clock.
//
// Two hosts share no memory, and RDMA can fail with bytes in flight. So once both ends have given their
// Proof, the TCP connection carries frames, and every byte has an offset, whichever way it goes.
//
// A subclass finds the queue pairs: it adds paths, and this uses the newest that is open and trusted.
class FramedStream : public join::Diversion, private Path::Events, private FrameReader::Handler {
 public:
  State state() const override;
  Status status() const override;
  Report report() const override;

  int64_t read(MutableBytes out) override;
  int64_t write(Gather& bytes) override;
  int shutDown() override;
  Readiness readiness() override;
  Condition condition() override;
  int takeError() override { return context_.takeError(); }
  bool hasInput() override;
  bool holdsBytes() override {
    return proof_.committed() || (proof_.step() != Proof::Step::kIdle && proof_.markArrived());
  }
  void putBack(Bytes bytes) override { context_.onResult(receiver_.held().prepend(bytes) ? 0 : -ENOMEM); }
  size_t unread() override;
  size_t divertedUnread() const override { return receiver_.diverted(); }
  void lend(Bytes bytes) override { sender_.lend(bytes); }

  void close() override;
  bool mustLinger() const override { return lingers_; }
  void onExit() override;

  void leave() override;
  void drain() override { leave_.drain(); }
  bool hasDrained() const override { return isPlainAgain() && leave_.isDrain(); }
  bool refusesWrites() const override { return context_.failed || sender_.ended(); }
  bool allInKernel() const override;
  bool peerClosed() const override;
  Rejoin rejoin() const override {
    return isPlainAgain() && !leave_.isDrain() ? Rejoin::kPossible : Rejoin::kImpossible;
  }

  Time run(Time now) override;
  bool watchesKernel() const override { return proof_.step() != Proof::Step::kIdle; }

 protected:
  FramedStream(Stack& stack, Fabric& fabric, const Settings& settings, TcpSocket& tcp, Owner& owner)
      : owner_(owner), fabric_(fabric), settings_(settings), context_{tcp, stack} {}

  // The subclass's part of each round, which returns when it next wants one.
  virtual Time findPaths(Time now) = 0;
  // This end's, but for its first path.
  virtual Welcome ownWelcome() = 0;
  virtual void onWelcome(const Welcome& welcome) = 0;

  Path& addPath(const Request& request, const Secret& secret);
  // Ends the handshake, unless the peer may already count on it.
  void decline(Failure why);
  bool welcomed() const { return welcomed_; }
  // Whether it is framed both ways, has no path, and could use one.
  bool lacksPath() const;
  // The peer's process no longer has the stream.
  void onPeerGone() { peerGone_ = true; }

  Owner& owner_;
  Fabric& fabric_;
  Settings settings_;
  Context context_;
  std::list<Path> paths_;  // oldest first
  FrameWriter frames_{context_};
  Sender sender_{context_, frames_};
  Receiver receiver_{context_, paths_, *this};
  Proof proof_{context_, receiver_, paths_};
  Leave leave_{context_, frames_, sender_, receiver_};
  Failure pathFailure_;  // of the last path that was in use

 private:
  void onPathActivity(bool isNews) override;
  void onPathClosing(Path& path) override;
  bool onFrame(const Frame& frame, ByteQueue& body) override;

  bool sendsFrames() const { return proof_.sendsFrames() && !leave_.sentLastFrame(); }
  bool isPlainAgain() const;
  bool doubtsEnd();
  Path* firstPath();
  Time runProof(Time now);
  void choosePath();
  void replacePath(Path* next);
  Time followTransport(Time now);
  Time watchGap(Time now);
  int64_t writePlain(Gather& bytes);
  void endLoan();
  bool resetsAtClose();
  bool shouldLinger();
  Time linger(Time now);

  DeathWatch deathWatch_{context_, frames_, sender_, receiver_};
  Failure declined_;
  Timeout gap_;
  uint64_t gapAt_ = 0;
  std::optional<uint64_t> lingerProgress_;
  Time movedAt_{};  // when that last changed
  Time lostPathAt_ = kNever;
  join::Transport transport_ = join::Transport::kKernel;
  uint32_t moves_ = 0;
  uint32_t earlierResizes_ = 0;
  uint64_t earlierZeroCopyBytes_ = 0;
  bool wasJoined_ = false;
  bool welcomed_ = false;
  bool peerGone_ = false;
  bool closed_ = false;
  bool exiting_ = false;
  bool lingers_ = false;
};

}  // namespace sdp::framed
