#pragma once

#include "sdp/framed/proof.h"
#include "sdp/framed/sender.h"

namespace sdp::framed {

// Returns a framed stream to plain TCP, in both directions. Each end does the same:
//
//   kAsking      Its program wants to leave. It waits for a sign that the peer still has the socket.
//   kStopped     It has sent a Stop frame, and takes in the peer's bytes up to the peer's own Stop.
//   kHandedBack  It has sent those back, and waits for its own.
//   kResent      It has sent its last frame, and its own unread bytes again as plain TCP.
//   kDone        It has read the peer's last frame.
//
// A reader keeps what it has handed back until then, so a peer's death at any step loses nothing.
class Leave {
 public:
  enum class State : uint8_t { kJoined, kAsking, kStopped, kHandedBack, kResent, kDone };

  Leave(Context& context, FrameWriter& frames, Sender& sender, Receiver& receiver)
      : context_(context),
        frames_(frames),
        sender_(sender),
        receiver_(receiver),
        returned_(context.stack.budget()) {}

  State state() const { return state_; }
  // Whether this end's descriptor is the one that is going.
  bool wanted() const { return wanted_; }
  // Whether the program can neither read nor write just now.
  bool frozen() const { return state_ >= State::kStopped && state_ != State::kDone; }
  // A leave that a FIN has cut off lets the stream go on as it was.
  bool allowsPaths() const { return !frozen() && !sentLastFrame_; }
  bool sentLastFrame() const { return sentLastFrame_; }
  // Bytes that the peer has read in place beyond those that the program was told of. It will write them
  // again.
  uint64_t readAhead() const { return readAhead_; }
  void onWrittenAgain(uint64_t count) { readAhead_ -= count; }

  // Whether either end has asked only for a return to TCP, and keeps its descriptor.
  bool isDrain() const { return drains_ || peerDrains_; }

  void begin();
  void drain();
  void onPeerAsks() { peerAsks_ = true; }
  // False if the peer has broken the rules.
  bool onFrame(const Frame& frame, ByteQueue& body);
  // For a stream that is framed both ways. Takes every step that is possible now, and returns when to look
  // again.
  Time run(Time now);

 private:
  Time ask(Time now);
  bool isCutOff() const;
  void step();
  void stop();
  void handBack();

  Context& context_;
  FrameWriter& frames_;
  Sender& sender_;
  Receiver& receiver_;
  ByteQueue returned_;
  std::optional<uint64_t> peerStoppedAt_;
  uint64_t readAhead_ = 0;
  Time askedAt_ = kNever;
  Time heardAt_{};
  State state_ = State::kJoined;
  bool wanted_ = false;
  bool drains_ = false;
  bool peerDrains_ = false;
  bool peerAsks_ = false;
  bool asked_ = false;
  bool sentLastFrame_ = false;
  bool gotHandBack_ = false;
  bool handedBack_ = false;  // any bytes
};

}  // namespace sdp::framed
