#pragma once

#include "sdp/connection.h"
#include "sdp/gather.h"

namespace sdp::join {

enum class Transport : uint8_t { kShm, kRdma, kKernel };

// What lets another holder of a socket find the same peer on RDMA.
struct RejoinTicket {
  Secret secret{};
  uint16_t port = 0;
};

// Whatever carries a socket's bytes in place of the kernel, or beside it. All of the program's reads and
// writes come here. The stream is whole in every state, so the program never has to wait for a handshake.
//
// The owner calls run() after each onWorkDue(), at the time that run() returned, and whenever the kernel's
// connection changes once watchesKernel() has said yes.
class Diversion {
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
  // This and the other small results fit a register: one that is put together in memory stalls its caller.
  struct alignas(4) Readiness {
    Ready read = Ready::kAsKernel;
    Ready write = Ready::kAsKernel;
    // libuv takes a short read with a hang-up for the end of the stream, and never asks for the error.
    bool hidesHangUp = false;
  };

  // What poll(2) would tell besides, if the kernel knew it.
  struct Condition {
    bool hasRoom = false;    // a write would take some bytes
    bool peerEnded = false;  // and all its bytes can be read
    bool ended = false;
    bool hasError = false;
  };

  struct Status {
    bool wasJoined = false;
    Transport transport{};
    uint32_t moves = 0;  // to another path
    uint32_t resizes = 0;
    Failure failure{};      // with kDeclined
    bool isProved = false;  // between hosts, once the peer has shown that it holds the connection
  };

  // What sdpInfo() shows.
  struct Report {
    Connection::Info info{};
    Tuning tuning{};
    bool closed = false;
  };

  Diversion() = default;
  Diversion(const Diversion&) = delete;
  Diversion& operator=(const Diversion&) = delete;
  virtual ~Diversion() = default;

  virtual State state() const = 0;
  virtual Status status() const = 0;
  virtual Report report() const = 0;

  // The program's calls, with the results of recv(2), send(2) and shutdown(2).
  virtual int64_t read(MutableBytes out) = 0;
  virtual int64_t write(Gather& bytes) = 0;
  virtual int shutDown() = 0;
  virtual Readiness readiness() = 0;
  // The next seven are for programs other than Node, which never has a direct stream peek or poll.
  virtual Condition condition() { return {}; }
  virtual int takeError() { return 0; }
  virtual bool putBackError(int /*error*/) { return false; }
  // Asked when the kernel's connection is readable: whether read() would then have something to say.
  virtual bool hasInput() { return true; }
  // If the first says yes, bytes that have just been read can be made unread again. Otherwise the kernel has
  // all.
  virtual bool holdsBytes() { return false; }
  virtual void putBack(Bytes /*bytes*/) {}
  // As FIONREAD. It may be less than could be read, but is 0 only if nothing could.
  virtual size_t unread() { return divertedUnread(); }
  // A short way to readiness() and condition() in the usual case, in which the peer has said that all its
  // bytes come by SDP, and no write is waiting. Only the peer's death could then make the kernel's side
  // readable.
  struct Steady {
    bool isSteady : 1 = false;
    bool isReadable : 1 = false;
    bool hasRoom : 1 = false;  // if it was asked for
  };
  virtual Steady steady(bool /*asksForRoom*/) { return {}; }
  // Unread bytes that the kernel doesn't have.
  virtual size_t divertedUnread() const = 0;
  // A program that has asked for a small send buffer counts on not getting far ahead of its reader.
  virtual void setStaysClose(bool /*stays*/) {}
  // As SideChannel's, ahead of a long write.
  virtual bool requestMemory(size_t /*size*/) { return false; }
  virtual bool awaitsMemory() const { return false; }
  // Whether the peer's program is known to have bytes left to read.
  virtual bool isPeerBehind() const { return false; }
  // The program will write these bytes next, and keeps them unchanged until all have been taken.
  virtual void lend(Bytes /*bytes*/) {}

  // The program has closed the socket. The kernel's connection must stay open for as long as mustLinger().
  virtual void close() = 0;
  virtual bool mustLinger() const = 0;
  // The process is about to exit or exec. It should wait a moment for as long as delaysExit().
  virtual void onExit() {}
  virtual bool delaysExit() const { return mustLinger(); }

  // The descriptor is going where the hooks can't follow. Wait while state() is kLeaving. Unless
  // allInKernel(), the new holder then needs a substitute, fed by read().
  virtual void leave() = 0;
  // Returns to the kernel with no wait at all, which takes until both programs have read what SDP has. The
  // state is then kLeft, and hasDrained() says why.
  virtual void drain() {}
  virtual bool hasDrained() const { return false; }
  virtual bool refusesWrites() const { return false; }
  // Whether the kernel's connection alone now behaves as this would, so that anyone may use it.
  virtual bool allInKernel() const = 0;
  // Whether nobody holds the other end of the kernel's connection any more.
  virtual bool peerClosed() const = 0;

  // After a leave, the end that stayed waits until this is no longer kUnknown.
  enum class Rejoin : uint8_t { kUnknown, kPossible, kImpossible };
  virtual Rejoin rejoin() const = 0;
  virtual std::optional<RejoinTicket> rejoinTicket() const { return std::nullopt; }
  // The end that left says whether its socket has a single holder once it has gone.
  virtual void setMayRejoin(bool /*may*/) {}

  virtual Time run(Time now) = 0;
  virtual bool watchesKernel() const = 0;
};

}  // namespace sdp::join
