#pragma once

#include <condition_variable>
#include <mutex>

#include "engine/clock.h"
#include "engine/heap_trimmer.h"
#include "fabric/os/thread.h"
#include "fabric/shm/links.h"
#include "fabric/verbs/verbs.h"
#include "sdp/resume/registry.h"
#include "sdp/stack.h"

namespace sdp::engine {

// Runs all of a process's joined streams. Descriptors belong to the process, so any thread may use any
// stream, and one lock guards them all. No call that can block is made under it.
//
// The program's threads move the bytes, inside their own reads, writes and waits. A background thread does
// what can't wait for them: it answers the control sockets, runs the timers, and stands in on RDMA
// while the program is busy. Bytes on shared memory never wake it.
class ProcessEngine final : private Poller::Watcher {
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

    template <typename Done>
    void waitUntil(Done done, Time longest) {
      engine_.settle();
      engine_.changed_.wait_for(lock_, longest, done);
    }

   private:
    OwnCalls own_;
    ProcessEngine& engine_;
    std::unique_lock<std::mutex> lock_;
  };

  struct WaitCounters {
    uint64_t spinHits = 0;
    uint64_t spinMisses = 0;
    uint64_t wakeUps = 0;
    uint64_t takeovers = 0;
  };

  explicit ProcessEngine(Budget& budget);
  // False, with errno set, if the process had too few descriptors left. It must then be destroyed.
  bool isOpen() const { return open_; }

  // In a forked child. The libraries' own state is its parent's, and so are their threads.
  static void onFork() { mayUseRdma_ = !hasLookedForRdma_; }

  // Gives the kernel and the adapters what would otherwise be lost with the process. It takes the lock.
  void prepareForExit(Time longestWait);

  // The rest needs the lock.
  Stack& stack() { return stack_; }
  shm::Links& links() { return links_; }
  // Its watchers are called even while the program is busy, once the thread has started.
  Poller& control() { return control_; }
  WaitCounters& waitCounters() { return waitCounters_; }
  // Under a quota, the time that a thread spins is taken from the program's work.
  void setHasCpuQuota(bool has) { hasCpuQuota_ = has; }
  bool hasCpuQuota() const { return hasCpuQuota_; }
  // The engine then lives as long as the process.
  Failure startThread();

  // Null, with `failure` set, if this process can't use RDMA now.
  Fabric* openRdma(Failure& failure);
  const verbs::Counters& verbsCounters() const { return verbsCounters_; }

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
  // For while threads sleep and none of them watches the doorbells.
  void setThreadWatchesDoorbells(bool watches);

 private:
  void onReadable() override;
  bool pollFabrics();
  bool arm();
  void interruptThread();
  void standIn(Time now);
  void settle();
  void runThread();
  void trimIfDue(Time now);
  // A program that keeps up on RDMA runs the timers too.
  Time nextWake() const { return lookInAt_ != kNever ? lookInAt_ : std::min(stack_.deadline(), trimAt_); }

  struct Doorbells final : Poller::Watcher {
    explicit Doorbells(Poller& poller) : poller(poller) {}
    void onReadable() override { poller.dispatch(); }

    Poller& poller;
    bool areWatched = false;
  };

  static inline constinit bool hasLookedForRdma_ = false;
  static inline constinit bool mayUseRdma_ = true;

  std::mutex mutex_;
  std::condition_variable changed_;
  Poller control_;
  shm::Links links_;
  Doorbells doorbells_{links_.doorbells()};
  verbs::Counters verbsCounters_;
  std::unique_ptr<Fabric> rdma_;
  std::optional<resume::Registry> resumption_;  // of direct dials
  Failure noRdma_;
  std::pair<uid_t, gid_t> openedAs_;
  Time lookForRdmaAt_{};
  Stack stack_;
  Descriptor interrupts_;  // an eventfd that wakes the thread
  WaitCounters waitCounters_;
  HeapTrimmer heap_;
  Time trimAt_ = kNever;
  Time threadWakesAt_{};      // zero while it is awake, or has not started
  Time lookInAt_ = kNever;    // kNever while the thread itself waits on RDMA: see standIn()
  bool programSeen_ = false;  // these two since it last looked
  bool rdmaActive_ = false;
  int sleepers_ = 0;
  bool open_;
  bool hasCpuQuota_ = false;
  bool threadStarted_ = false;
};

}  // namespace sdp::engine
