#pragma once

#include <poll.h>

#include "engine/spinner.h"
#include "hooks/pollable.h"
#include "socket/process.h"

namespace sdp::hooks {

// How one of the program's threads waits, unless it is a loop of Node's. Every blocking call comes down to
// this: it spins for a moment where an answer is likely, and then sleeps in ppoll(2).
//
// A doorbell would wake every thread that watched it. So one sleeper does, and wakes the others through their
// eventfds. While that one is away, the background thread takes its place.
class Sleeper {
 public:
  struct Until {
    Time deadline = kNever;
    const sigset_t* signals = nullptr;  // the mask for the time of the wait
    // Whether events that need no system call may be given without asking the kernel for more.
    bool mayBePartial = false;
  };

  // The calling thread's. It needs OwnCalls.
  static Sleeper& own();
  // Its parent's threads are not in a forked child.
  static void forgetAll();
  static void setSpin(Time limit) { spinLimit_ = limit; }
  static void expectAnswer() {
    if (own_ != nullptr) own_->spinner_.expectAnswer();
  }

  // As ppoll(2), with a negative errno. It also returns 0 early if a descriptor has changed its kind.
  // `fromKernel` says whether the kernel had events for any.
  int wait(const OwnCalls& own, std::span<pollfd> descriptors, const Until& until,
           bool* fromKernel = nullptr);

  // These need the lock.
  void wake();
  void onGone(Pollable& pollable);

 private:
  explicit Sleeper(sockets::Process& process);
  ~Sleeper();

  int look(std::span<pollfd> descriptors, bool watches);
  void unwatchAll();
  bool beginSleep();
  void endSleep();
  int askKernel(const OwnCalls& own, Time timeout, const sigset_t* signals);
  int merge(std::span<pollfd> descriptors, bool* fromKernel);

  static inline constinit thread_local Sleeper* own_ = nullptr;
  static inline constinit Time spinLimit_{};
  static inline constinit Sleeper* doorkeeper_ = nullptr;  // who watches the doorbells
  static inline constinit int asleepCount_ = 0;

  engine::ProcessEngine& engine_;
  engine::Spinner spinner_;
  Descriptor wakeUps_;
  std::vector<pollfd> kernel_;  // the program's descriptors, and then the doorbells and wakeUps_
  std::vector<Pollable*> watched_;
  Time glanceAt_{};
  bool knowsAll_ = false;  // as of the last look, the kernel could add only the news of a death
  bool hasNews_ = false;
  bool hasChanged_ = false;  // one of watched_ has gone
  bool asleep_ = false;
  bool woken_ = false;
};

// Null unless the hooks know more of it than the kernel. It needs the lock.
Pollable* pollableOf(int fd);

}  // namespace sdp::hooks
