// All of the fabric's work is done by jobs, which a call or a descriptor wakes. So events are raised only
// from poll() and onReadable(), and never while the poller holds pointers.
#pragma once

#include "fabric/os/poller.h"
#include "fabric/tcp/intrusive_queue.h"

namespace sdp::tcp {

class Job;

struct Scheduler {
  // A bounded batch. False if none was ready.
  bool run();

  Poller poller;
  IntrusiveQueue<Job> ready;
};

class Job : Poller::Watcher {
 public:
  explicit Job(Scheduler& scheduler) : scheduler_(scheduler) {}

  void wake() { scheduler_.ready.push(node_); }
  virtual void run() = 0;

  // Input on `fd` wakes it from now on, and no other descriptor's does. False with errno set.
  [[nodiscard]] bool watch(int fd) {
    stopWatching();
    if (scheduler_.poller.watch(fd, *this)) watched_ = fd;
    return watched_ >= 0;
  }
  void watchForRoom(bool wanted) { scheduler_.poller.watchForRoom(watched_, *this, wanted); }
  // Before the descriptor is closed.
  void stopWatching() {
    if (watched_ >= 0) scheduler_.poller.forget(std::exchange(watched_, -1));
  }

 protected:
  ~Job() = default;

 private:
  void onReadable() final { wake(); }

  Scheduler& scheduler_;
  IntrusiveQueue<Job>::Node node_{this};
  int watched_ = -1;
};

inline bool Scheduler::run() {
  constexpr int kJobsPerTurn = 256;
  int count = 0;
  for (; count < kJobsPerTurn && !ready.empty(); count++) ready.pop()->run();
  return count > 0;
}

}  // namespace sdp::tcp
