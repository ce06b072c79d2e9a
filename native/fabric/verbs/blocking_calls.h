// Threads for the calls that may wait for a peer or a daemon, and so must not be made on the event loop.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "fabric/verbs/device.h"

namespace sdp::verbs {

// A call that is stuck holds up no other: threads are started as needed, and end when idle.
// A process that can make no thread makes the calls itself.
class BlockingCalls {
  struct Job;
  struct Pool;

 public:
  // Runs on another thread. Like the connection manager's own calls, it returns 0 or else sets errno.
  using Call = std::function<int()>;
  // Runs, and is destroyed, on the fabric's thread. `error` is an errno value or 0.
  using Done = std::function<void(int error)>;

  // For calls whose effect the program counts on as soon as it goes on, such as a port being free. Its end
  // waits for those started during its life and runs their Done, but gives up after a fraction of a second.
  class BriefWait {
   public:
    explicit BriefWait(BlockingCalls& calls) : calls_(calls), outer_(std::exchange(calls.wait_, this)) {}
    BriefWait(const BriefWait&) = delete;
    BriefWait& operator=(const BriefWait&) = delete;
    ~BriefWait();

   private:
    friend BlockingCalls;

    BlockingCalls& calls_;
    BriefWait* outer_;
    std::vector<std::shared_ptr<Job>> jobs_;
  };

  explicit BlockingCalls(Poller& poller);
  Failure open();

  void start(Call call, Done done = {});
  // Whether any Done has yet to run.
  bool awaited() const { return awaited_ > 0; }
  // Waits for every call, and runs their Done.
  void finishAll();

 private:
  void takeFinished();
  void complete(Job& job);

  std::shared_ptr<Pool> pool_;
  Watch watch_;
  BriefWait* wait_ = nullptr;
  size_t awaited_ = 0;
};

}  // namespace sdp::verbs
