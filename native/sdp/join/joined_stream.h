#pragma once

#include "sdp/join/leave.h"

namespace sdp::join {

// A kernel connection whose bytes may take an SDP connection instead. Like all of native/sdp it makes no
// system call and reads no clock.
//
// Its owner makes it with one end of a queue pair, once both ends have shown that they hold the kernel's
// connection. From then on, all of the program's reads and writes come here. The owner calls run() after each
// onWorkDue(), at the time that run() returned, and when the kernel's connection is ready as kernelWaits()
// asks. The stream is whole in every state, so the program never has to wait for the handshake.
class JoinedStream final : private Connection::Owner, private SideChannelEvents {
 public:
  // Both only record what happened.
  class Owner {
   public:
    // readiness() may have changed.
    virtual void onReadinessChanged() = 0;
    virtual void onWorkDue() = 0;

   protected:
    ~Owner() = default;
  };

  enum class State : uint8_t {
    kJoining,
    kDeclined,  // the handshake has failed, and no byte has taken SDP
    kJoined,    // also after the peer has closed
    kLeaving,
    kLeft,
  };

  // Each direction is ready, or not ready, whatever the kernel says of its connection; or else as it says.
  enum class Ready : uint8_t { kAsKernel, kYes, kNo };
  struct Readiness {
    Ready read = Ready::kAsKernel;
    Ready write = Ready::kAsKernel;
  };
  struct KernelWaits {
    bool readable = false;
    bool writable = false;
  };

  // With `hello` it accepts a request, and without it dials.
  JoinedStream(Stack& stack, Settings settings, KernelSocket& kernel, Owner& owner,
               std::unique_ptr<QueuePair> pair, const std::optional<Hello>& hello);
  JoinedStream(const JoinedStream&) = delete;
  JoinedStream& operator=(const JoinedStream&) = delete;
  ~JoinedStream();

  State state() const;
  const Connection& connection() const { return paths_.connection; }
  Connection::Info info() const;
  // The peer's end of the queue pair has gone: it has closed the socket or died, or has let go after leaving.
  bool peerGone() const { return paths_.side() == nullptr; }
  // Whether nobody holds the other end of the kernel's connection any more.
  bool peerClosed() const { return peerGone() && !paths_.peer().has(Position::kLeaving); }
  bool peerMayRejoin() const { return peerGone() && paths_.peer().has(Position::kMayRejoin); }
  // Whether the kernel's connection alone now behaves as this would, so that anyone may use it.
  bool allInKernel() const;
  size_t divertedUnread() const { return reader_.diverted(); }
  // Bytes that it has yet to resend. They are lost if it is destroyed, and the peer then gets a reset.
  size_t owed() const { return writer_.owed(); }
  // Whether its bytes were lost or its peer broke the rules. The kernel's connection should then be reset.
  bool broken() const { return reader_.broken(); }

  // The program's calls, with the results of recv(2), send(2) and shutdown(2).
  int64_t read(MutableBytes out);
  int64_t write(Gather& bytes);
  int shutDown();
  Readiness readiness();
  // Comes right before the kernel's connection is closed.
  void close();

  // The descriptor is going where the hooks can't follow. Wait until state() is neither kJoining nor
  // kLeaving. Unless allInKernel(), the new holder then needs a substitute, fed by read().
  void leave();
  // Tells the peer whether the socket has a single holder once this end has gone.
  void setMayRejoin(bool may) { paths_.own().set(Position::kMayRejoin, may); }

  Time run(Time now);
  KernelWaits kernelWaits() const;

 private:
  void onActivity(Connection& connection) override;
  bool readsSoon() const override { return true; }
  void onNudge() override;
  void onHandedBack(Bytes bytes) override;
  void onDetached() override;
  bool peerEnded() const { return paths_.peer().has(Position::kEnded | Position::kClosed); }
  void noticePeersDeath();

  Owner& owner_;
  Paths paths_;
  Reader reader_;
  Writer writer_;
  Leave leave_;
  uint32_t resizes_ = 0;
  bool opened_ = false;
  bool abandoned_ = false;  // during the handshake
};

}  // namespace sdp::join
