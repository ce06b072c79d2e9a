// A join costs more than a short connection could gain, and a program may fork or pass a socket on before it
// uses it. So outside Node a connection begins as a candidate: libc's own calls serve it, and the hooks only
// count them. Once it has been busy, its client makes an offer, and its server looks for one now and then.
// A connection of Node's becomes a candidate when its peer has not been ready to join.
#pragma once

#include "hooks/descriptor_table.h"

namespace sdp::hooks {

// For a slot that has its `tracking`. One that is `eager` tries at its first use.
void makeCandidate(Slot& slot, bool eager = false);
// For a connection of Node's that stays on TCP until it has been busy.
void follow(int fd, Tracking tracking, Cause reason);
void onCandidateEnded(int fd, Slot& slot, Cause reason);
// Whether any connection is a candidate or tracked. After a fork it may say yes wrongly.
bool hasConnections();

bool isShortage(Cause cause);
// Whether this failure leaves a later try worth making.
bool mayJoinLater(const Failure& failure);
void postponeJoin(Slot& slot);

// In calls, of which `coming` bytes are about to be written.
inline uint64_t trafficOf(const Slot& slot, uint64_t coming = 0) {
  constexpr uint64_t kBytesPerCall = 8 << 10;  // that take the kernel about as long as a call does
  constexpr auto kRelaxed = std::memory_order_relaxed;
  return slot.calls.load(kRelaxed) +
         (slot.sent.load(kRelaxed) + slot.received.load(kRelaxed) + coming) / kBytesPerCall;
}

struct Occasion {
  uint64_t coming = 0;
  bool rearms = false;  // the program is about to arm its one-shot event
};
void tryJoining(int fd, Slot& slot, Occasion occasion);
inline void joinIfDue(int fd, Slot& slot, Occasion occasion = {}) {
  if (slot.kind == Slot::Kind::kCandidate &&
      trafficOf(slot, occasion.coming) >= slot.nextTry.load(std::memory_order_relaxed))
    tryJoining(fd, slot, occasion);
}

// Keeps a socket from being tracked, for as long as libc's own call is under way.
class LibcCall {
 public:
  explicit LibcCall(Slot& slot) : slot_(slot) { slot_.callers++; }
  LibcCall(const LibcCall&) = delete;
  LibcCall& operator=(const LibcCall&) = delete;
  ~LibcCall() { slot_.callers--; }

  // False if it came too late for that.
  explicit operator bool() const { return slot_.kind != Slot::Kind::kTracked; }

 private:
  Slot& slot_;
};

}  // namespace sdp::hooks
