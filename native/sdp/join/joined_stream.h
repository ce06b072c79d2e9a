#pragma once

#include "sdp/join/diversion.h"
#include "sdp/join/leave.h"

namespace sdp::join {

// A kernel connection within one host, whose bytes may take shared memory instead. Like all of native/sdp it
// makes no system call and reads no clock.
//
// Its owner makes it with one end of a queue pair, once both ends have shown that they hold the kernel's
// connection.
class JoinedStream final : public Diversion, private Connection::Owner, private SideChannelEvents {
 public:
  using Owner = Diversion::Owner;

  // With `hello` it accepts a request, and without it dials.
  JoinedStream(Stack& stack, const Settings& settings, KernelSocket& kernel, Owner& owner,
               std::unique_ptr<QueuePair> pair, const std::optional<Hello>& hello);
  ~JoinedStream() override;

  State state() const override;
  Status status() const override;
  Report report() const override;
  const Connection& connection() const { return paths_.connection; }
  // The peer's end of the queue pair has gone: it has closed the socket or died, or has let go after leaving.
  bool peerGone() const { return paths_.side() == nullptr; }
  // Whether its bytes were lost or its peer broke the rules.
  bool broken() const { return reader_.broken(); }

  int64_t read(MutableBytes out) override;
  int64_t write(Gather& bytes) override;
  int shutDown() override;
  Readiness readiness() override;
  Condition condition() override;
  int takeError() override { return paths_.error != 0 ? paths_.takeError() : writer_.takePipeError(); }
  bool putBackError(int error) override;
  bool holdsBytes() override;
  void putBack(Bytes bytes) override { reader_.putBack(bytes); }
  void setStaysClose(bool stays) override { writer_.setStaysClose(stays); }
  bool requestMemory(size_t size) override { return writer_.requestMemory(size); }
  bool isPeerBehind() const override { return !peerGone() && writer_.isPeerBehind(); }
  bool awaitsMemory() const override { return !peerGone() && paths_.side()->awaitsMemory(); }
  size_t unread() override;
  Steady steady(bool asksForRoom) override;
  size_t divertedUnread() const override { return reader_.diverted(); }

  void close() override;
  // It has bytes to resend. They are lost if it is destroyed, and the peer then gets a reset.
  // As with TCP, bytes that come for a closed socket reset it: their writer might never read otherwise.
  bool mustLinger() const override { return writer_.owed() > 0 && !(closed_ && paths_.kernel.unread() > 0); }
  void onExit() override { writer_.noticeOthersWrites(); }

  void leave() override;
  void drain() override;
  bool hasDrained() const override { return hasDrained_; }
  bool refusesWrites() const override { return writer_.refusesWrites(); }
  bool allInKernel() const override;
  bool peerClosed() const override {
    return peerGone() && !paths_.peer().has(Position::kLeaving | Position::kDrained);
  }
  Rejoin rejoin() const override;
  void setMayRejoin(bool may) override { paths_.own().set(Position::kMayRejoin, may); }

  Time run(Time now) override;
  bool watchesKernel() const override;

 private:
  void onActivity(Connection& connection) override;
  bool readsSoon() const override { return true; }
  void onNudge() override;
  void onHandedBack(Bytes bytes, bool isLast) override;
  size_t copyHandBack(size_t offset, MutableBytes out) override { return leave_.copyHandBack(offset, out); }
  void onDetached() override;
  bool peerEnded() const { return paths_.peer().has(Position::kEnded | Position::kClosed); }
  bool isLeaving();
  bool isDraining() { return paths_.own().has(Position::kDraining); }
  void runDrain();
  void noticePeersDeath();
  bool isRepeatedReset(int64_t result);

  Owner& owner_;
  Paths paths_;
  Reader reader_;
  Writer writer_;
  Leave leave_;
  uint32_t resizes_ = 0;
  bool opened_ = false;
  bool hasDrained_ = false;
  bool closed_ = false;
  bool abandoned_ = false;  // during the handshake
};

}  // namespace sdp::join
