#pragma once

#include "sdp/join/reader.h"
#include "sdp/join/writer.h"

namespace sdp::join {

// Returns a stream to its kernel connection, in both directions, so that a program with no hooks can take it.
// Either end may begin, or both at once, and then each does the same:
//
//   kStopped     It has stopped writing, and waits for the peer to stop.
//   kCollecting  It takes its unread bytes out of both paths, unless they are all in the kernel already.
//   kHandedBack  It has handed those to the peer, which sends them again through the kernel.
//   kDone        Each end has resent the other's bytes.
//
// A reader keeps what it has handed back until the peer has answered for it, so a death at any step loses
// nothing. What the peer could not resend stays with the reader.
class Leave {
 public:
  enum class State : uint8_t { kJoined, kStopped, kCollecting, kHandedBack, kDone };

  Leave(Paths& paths, Reader& reader, Writer& writer, Budget& budget)
      : paths_(paths), reader_(reader), writer_(writer), budget_(budget), returned_(budget) {}

  State state() const { return state_; }
  // Meanwhile the program can't write, and after kStopped it can't read either.
  bool underWay() const { return state_ != State::kJoined && state_ != State::kDone; }

  void begin();
  void onHandedBack(Bytes bytes, bool isLast);
  size_t copyHandBack(size_t offset, MutableBytes out) const;
  void onPeerGone();
  // Takes every step that is possible now.
  void run();

 private:
  void stop();

  Paths& paths_;
  Reader& reader_;
  Writer& writer_;
  Budget& budget_;
  ByteQueue returned_;
  State state_ = State::kJoined;
  bool gotHandBack_ = false;
  bool hasRoom_ = true;  // for it
};

}  // namespace sdp::join
