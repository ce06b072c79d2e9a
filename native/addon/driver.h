#pragma once

#include <array>
#include <utility>

#include "addon/heap_trimmer.h"
#include "addon/spin_policy.h"
#include "addon/uv_handle.h"
#include "fabric/verbs/verbs.h"
#include "sdp/stack.h"

namespace sdp::addon {

// In the order of lib/binding.ts.
enum class Transport : uint8_t { kShm, kRdma };

// Runs a stack and its fabrics on a libuv loop. Just before the loop would block it polls, spins for a moment
// if that has been paying, and then arms the fabrics so that their descriptors wake it.
class Driver {
 public:
  struct Counters {
    uint64_t spinHits = 0;
    uint64_t spinMisses = 0;
    uint64_t wakeUps = 0;
    verbs::Counters verbs;
  };

  Driver(uv_loop_t* loop, Budget& budget);

  Stack& stack() { return stack_; }
  const Counters& counters() const { return counters_; }
  // Opens it at first use. Null with a `failure` if that can't be done now.
  Fabric* fabric(Transport transport, Failure& failure);

  void setSpin(Time spin) { policy_.setLimit(spin); }
  Time updateTime();
  // The program has just sent something, so an answer may be near.
  void expectAnswer() {
    policy_.expectAnswer();
    tidyLater();
  }
  void tidyLater() { mayBeUntidy_ = true; }
  // The program has called in. Another prepare handle may have run it, after this one had let the loop sleep.
  void lookAgain() {
    if (std::exchange(asleep_, false)) keepFromBlocking();
  }
  // Counts the reasons for which the process should not exit.
  void holdLoop(int change);
  // Changes whenever the program may have been away from its last write.
  uint32_t* turn() { return turn_; }
  void useTurn(uint32_t* turn) { turn_ = turn; }

  // Blocks until all that was accepted has been sent, for at most `limit`.
  void linger(Time limit);

 private:
  struct Attached {
    std::unique_ptr<Fabric> fabric;
    UvHandle<uv_poll_t> poll;
  };
  enum class Spin : uint8_t { kHit, kMissed, kInterrupted };

  void beforeBlocking();
  void onReadable(uv_poll_t* poll);
  bool round();
  bool pollFabrics();
  Spin spin();
  bool loopHasWork() const;
  bool loopHasNews();
  void giveWay();
  bool arm();
  void keepFromBlocking();
  Time nextTidy();
  void tidy();
  void setTimer();

  uv_loop_t* loop_;
  Counters counters_;
  std::array<Attached, 2> attached_;
  Stack stack_;
  UvHandle<uv_prepare_t> prepare_;
  UvHandle<uv_idle_t> idle_;
  UvHandle<uv_timer_t> timer_;
  SpinPolicy policy_;
  Time timerAt_ = kNever;
  HeapTrimmer trimmer_;
  Time tidyAt_ = kNever;
  uint32_t* turn_ = nullptr;
  int holds_ = 0;
  bool asleep_ = false;
  bool sharesCore_ = false;
  bool mayBeUntidy_ = false;
};

}  // namespace sdp::addon
