#pragma once

#include "sdp/framed/receiver.h"
#include "sdp/framed/sender.h"
#include "sdp/timeout.h"

namespace sdp::framed {

// On TCP, a process that is killed resets its connection if it has unread bytes, or if more are on their way.
// Its kernel can't see the bytes that take a path, and would send a FIN. This makes up for both cases.
class DeathWatch {
 public:
  DeathWatch(Context& context, FrameWriter& frames, Sender& sender, Receiver& receiver)
      : context_(context), frames_(frames), sender_(sender), receiver_(receiver) {}

  // Says whether run() is due.
  bool onArrival();
  void onRead();
  // Call this once a FIN has been read. While it says yes, the program must not be told of the end.
  bool doubtsEnd();
  bool probing() const { return probe_.running(); }
  // `keepsBytes` is false once the unread bytes are to be handed back or dropped.
  Time run(Time now, bool keepsBytes);

 private:
  Time runProbe(Time now);

  Context& context_;
  FrameWriter& frames_;
  Sender& sender_;
  Receiver& receiver_;
  Timeout unread_;
  Timeout probe_;
  bool sawFin_ = false;
};

}  // namespace sdp::framed
