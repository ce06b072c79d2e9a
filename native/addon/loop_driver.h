#pragma once

#include <array>
#include <mutex>
#include <utility>

#include "addon/uv_handle.h"
#include "engine/background_thread.h"
#include "engine/spin_policy.h"
#include "fabric/verbs/verbs.h"

namespace sdp::addon {

// Runs an engine on a libuv loop. Just before the loop would block it polls, hands events to the program,
// spins for a moment if that has been paying, and then arms the fabrics so that their descriptors wake it.
class LoopDriver {
 public:
  class Program {
   public:
    // Called with the engine locked. It runs JavaScript under an Unlocked.
    virtual void onEvent(const engine::Event& event) = 0;
    virtual void onLoopTurn() = 0;

   protected:
    ~Program() = default;
  };

  struct Counters {
    uint64_t spinHits = 0;
    uint64_t spinMisses = 0;
    uint64_t wakeUps = 0;
    std::shared_ptr<verbs::Counters> verbs = std::make_shared<verbs::Counters>();
  };

  // The engine, for the length of one call from JavaScript. Everything below but exit() needs one.
  class Call {
   public:
    explicit Call(LoopDriver& driver) : driver_(driver), lock_(driver.lock_) {}
    ~Call() { driver_.afterCall(); }

   private:
    LoopDriver& driver_;
    std::lock_guard<engine::EngineLock> lock_;
  };

  // Leaves the engine to the background thread, should the JavaScript that runs meanwhile take long.
  class Unlocked {
   public:
    explicit Unlocked(LoopDriver& driver) : lock_(driver.lock_) { lock_.unlock(); }
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;
    ~Unlocked() { lock_.lock(); }

   private:
    engine::EngineLock& lock_;
  };

  LoopDriver(uv_loop_t* loop, Budget& budget, Program& program);

  engine::Engine& engine() { return engine_; }
  engine::BackgroundThread& background() { return background_; }
  const Counters& counters() const { return counters_; }
  // Attaches it to the engine at first use. A failure may pass.
  Failure openFabric(engine::Transport transport);

  void setSpin(Time spin) { policy_.setLimit(spin); }
  // The program has just written to `connection`.
  void onWrite(const Connection& connection);
  // Sends the program a kDeferred event for `id`: after its current callback, or at the latest where Node
  // finishes a TLS write that TCP took at once, before the next immediates.
  void defer(uint32_t id);
  void deliverDeferred();

  // Closes every socket, waits up to `linger` for accepted bytes to leave, and does nothing more after that.
  void exit(Time linger);

 private:
  enum class Spin : uint8_t { kHit, kMissed, kInterrupted };

  bool watch(engine::Transport transport, const Fabric& fabric);
  void enableResume();
  void afterCall();
  void beforeBlocking();
  void onReadable(uv_poll_t* poll);
  void onCheck();
  bool round();
  void deliver(const engine::Event& event);
  Spin spin();
  bool loopHasWork() const;
  bool loopHasNews();
  void yieldCore();
  void keepFromBlocking();
  void updateLoopReference();
  void updateTime();
  void setTimer();

  uv_loop_t* loop_;
  Program& program_;
  Counters counters_;
  engine::EngineLock lock_;
  engine::Engine engine_;
  std::array<UvHandle<uv_poll_t>, engine::kTransportCount> polls_;
  UvHandle<uv_prepare_t> prepare_;
  UvHandle<uv_check_t> check_;
  UvHandle<uv_idle_t> idle_;
  UvHandle<uv_timer_t> timer_;
  UvHandle<uv_async_t> async_;
  engine::BackgroundThread background_;
  engine::SpinPolicy policy_;
  std::vector<uint32_t> deferred_;
  std::vector<uint32_t> deferredBatch_;
  Time now_{};
  Time deliverUntil_{};
  Time leftEventsAt_ = kNever;  // when it last returned to the loop with events undelivered
  Time timerAt_ = kNever;
  bool loopMaySleep_ = false;
  bool referenced_ = false;
  bool sharesCore_ = false;
};

}  // namespace sdp::addon
