#pragma once

#include "sdp/byte_queue.h"
#include "sdp/join/paths.h"
#include "sdp/timeout.h"

namespace sdp::join {

// Chooses the path for each write: SDP while that has room, and otherwise the kernel's connection. So a write
// that has succeeded needs nothing more of this process, and a writer has all the room that the kernel gives.
class Writer {
 public:
  Writer(Paths& paths, Budget& budget) : paths_(paths), owed_(budget) {}

  // As send(2).
  int64_t write(Gather& bytes);
  bool requestMemory(size_t size);
  void setStaysClose(bool stays) { staysClose_ = stays; }
  // As shutdown(2) of the writes. The FIN waits until the peer has read the SDP bytes, since after it those
  // could not be sent again.
  int shutDown();
  // For a stream that joins after its program has shut down its writes.
  void onAlreadyShutDown();

  bool ended() const { return fin_ != Fin::kNone; }
  // The peer has gone with bytes unread.
  bool broken() const { return broken_; }
  // Like any error it is reported once, but never to a read.
  bool hasPipeError() const { return hasPipeError_; }
  int takePipeError() { return std::exchange(hasPipeError_, false) ? EPIPE : 0; }
  bool refusesWrites() const { return broken_ || ended(); }
  bool isWaiting() const { return waiting_; }
  // Whether a write that had to wait can go on, although the kernel's connection may not be writable.
  bool writable();
  bool hasRoom() const { return !waiting_ && !broken_ && !ended() && mayDivert() && room() > 0; }
  // Whether it must go on waiting, although the kernel's connection may be writable.
  bool withholding() const { return waiting_ && (paced_ || !owed_.empty()); }
  uint64_t unreadByPeer() const;
  bool isPeerBehind() const;
  bool allInKernel() const { return !broken_ && fin_ != Fin::kHeld && unreadByPeer() == 0; }
  size_t owed() const { return owed_.size(); }

  // Sends what is due, and returns when it next wants to run.
  Time run(Time now);
  bool wantsRun() const { return paced_ && stall_.deadline() == kNever; }
  // It takes system calls, so it is only done where a run ends.
  void noticeOthersWrites();
  void onPeerGone();
  // A reset must not overtake the FIN, and nothing will be sent again now.
  void onClose();
  void dropOwed();

  // From either of these on, nothing goes through SDP. The second is for leaving.
  void stopDiverting();
  void stop();
  // Sends again the bytes that the peer has handed back, and returns how many it will get. If `mayOwe`, those
  // that the kernel has no room for are kept, and go ahead of later writes.
  uint64_t resend(ByteQueue& bytes, bool mayOwe);

 private:
  enum class Fin : uint8_t { kNone, kHeld, kSent };

  size_t room() const;
  bool mayDivert() const;
  size_t divert(Gather& bytes);
  int64_t overflow(const Gather& bytes);
  void onWaiting();
  int64_t sendQueued(ByteQueue& bytes);
  void announceEnd();
  void sendOwed();
  void sendFinIfDue();
  uint64_t peerProgress() const;

  Paths& paths_;
  ByteQueue owed_;
  Timeout stall_;
  uint64_t sdpSent_ = 0;
  uint64_t progressSeen_ = 0;
  Fin fin_ = Fin::kNone;
  bool diverting_ = false;
  bool stopped_ = false;
  bool staysClose_ = false;
  bool resent_ = false;
  bool broken_ = false;
  bool hasPipeError_ = false;
  bool waiting_ = false;       // the last write was short
  bool paced_ = false;         // it waits for SDP in place of overflowing: see write()
  bool waitedLately_ = false;  // since stall_ last ran out
};

}  // namespace sdp::join
