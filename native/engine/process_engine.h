#pragma once

#include <condition_variable>
#include <mutex>

#include "engine/clock.h"
#include "fabric/shm/links.h"
#include "sdp/stack.h"

namespace sdp::engine {

// Runs all of a process's joined streams. Descriptors belong to the process, so any thread may use any
// stream, and one lock guards them all. No call that can block is made under it.
//
// The program's threads move the bytes, inside their own reads, writes and waits. A background thread does
// what can't wait for them: it answers the control sockets, and runs the timers. No data wakes it.
class ProcessEngine {
 public:
  // Before it unlocks, it runs whatever has become due.
  class Lock {
   public:
    explicit Lock(ProcessEngine& engine) : engine_(engine), lock_(engine.mutex_) {}
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { engine_.settle(); }

    // Lets the background thread work until `done` says yes. That must not depend on the calling thread.
    template <typename Done>
    void waitUntil(Done done) {
      for (engine_.settle(); !done(); engine_.settle()) engine_.changed_.wait(lock_);
    }

   private:
    ProcessEngine& engine_;
    std::unique_lock<std::mutex> lock_;
  };

  struct WaitCounters {
    uint64_t spinHits = 0;
    uint64_t spinMisses = 0;
    uint64_t wakeUps = 0;
  };

  explicit ProcessEngine(Budget& budget);
  // False, with errno set, if the process had too few descriptors left. It must then be destroyed.
  bool isOpen() const { return open_; }

  // The rest needs the lock.
  Stack& stack() { return stack_; }
  shm::Links& links() { return links_; }
  // Its watchers are called even while the program is busy, once the thread has started.
  Poller& control() { return control_; }
  WaitCounters& waitCounters() { return waitCounters_; }
  // The engine then lives as long as the process.
  Failure startThread();

  // Takes in what the peers have sent. Says whether there was anything.
  bool poll(Time now);
  // The same for the control sockets, ahead of the background thread.
  void pollControl();
  // Wakes those in Lock::waitUntil().
  void notifyWaiters() { changed_.notify_all(); }

  // A program's thread calls these around a sleep on the links' doorbells. The first is false if there is
  // news already, and then there must be no sleep.
  [[nodiscard]] bool beginSleep();
  void endSleep() { sleepers_--; }

 private:
  void settle();
  void runThread();
  void trimIfDue(Time now);
  Time deadline() const { return std::min(stack_.deadline(), trimAt_); }

  std::mutex mutex_;
  std::condition_variable changed_;
  Poller control_;
  shm::Links links_;
  Stack stack_;
  Descriptor interrupts_;  // an eventfd that wakes the thread
  WaitCounters waitCounters_;
  Time trimAt_ = kNever;
  Time threadWakesAt_{};  // zero while it is awake, or has not started
  int sleepers_ = 0;
  bool open_;
  bool threadStarted_ = false;
};

}  // namespace sdp::engine
