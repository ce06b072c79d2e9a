#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>
#include <optional>

#include "engine/engine_lock.h"
#include "engine/waiting.h"
#include "fabric/os/descriptor.h"

namespace sdp::engine {

// Runs an engine while the program is too busy to, as a kernel goes on with TCP. It never calls the program.
//
// While SDP is idle it is parked on the fabrics' descriptors. Staying there during traffic would wake it for
// each message, so then it naps instead, and after each nap looks whether the program's thread has been by.
class BackgroundThread {
 public:
  // How long the program may stay away before this takes over.
  static constexpr Time kGrace = std::chrono::milliseconds(1);
  // The nap while the program keeps up, and no write has been left waiting.
  static constexpr Time kLongNap = std::chrono::milliseconds(8);

  // `wakeProgram` is called on the background thread, after work that the program's thread must look at.
  BackgroundThread(Engine& engine, EngineLock& lock, std::function<void()> wakeProgram)
      : engine_(engine), lock_(lock), wakeProgram_(std::move(wakeProgram)) {}
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread() { stop(); }

  // The program's thread calls these five, with the lock held.
  // If the process is out of threads or descriptors, the program does without until a later call succeeds.
  void start();
  // It is running the engine, and will be again soon unless it goes to sleep or the program blocks.
  void onProgramPresent(Time now) {
    lastSeen_.store(now, std::memory_order_relaxed);
    programAsleep_ = false;
  }
  // It has armed the fabrics, and will wake for their descriptors unless something else blocks it first.
  void onProgramAsleep() { programAsleep_ = true; }
  // It has changed something, so the fabrics may no longer be armed.
  void onActivity() {
    programAsleep_ = false;
    active_.store(true, std::memory_order_relaxed);
    if (phase_.load(std::memory_order_relaxed) == Phase::kParked) interrupt();
  }
  // It has left accepted bytes waiting, which should not wait out a long nap.
  void onBytesWaiting() {
    hurried_.store(true, std::memory_order_relaxed);
    if (phase_.load(std::memory_order_relaxed) == Phase::kLongNap) interrupt();
  }

  // Returns once the thread has ended. With or without the lock.
  void stop();
  // How often it has found work to do.
  uint64_t takeovers() const { return takeovers_.load(std::memory_order_relaxed); }

 private:
  enum class Phase : uint8_t { kShortNap, kLongNap, kParked };

  void run();
  void napUntilParked();
  void stayParked();
  bool serve(bool park);
  bool nap(Time length);
  Time stretched(Time time) const;
  bool sleep(Time deadline, const Engine::Descriptors& fabrics = {});
  void interrupt();
  bool stopping() const { return stopping_.load(std::memory_order_relaxed); }

  Engine& engine_;
  EngineLock& lock_;
  std::function<void()> wakeProgram_;
  std::optional<pthread_t> thread_;
  Descriptor interrupts_;  // an eventfd
  std::atomic<Time> lastSeen_{};
  std::atomic<uint64_t> takeovers_{0};
  std::atomic<Phase> phase_{Phase::kShortNap};
  std::atomic<bool> active_{false};
  std::atomic<bool> hurried_{false};
  std::atomic<bool> stopping_{false};
  bool programAsleep_ = false;  // under the lock

  // The background thread's own: what to sleep on while parked, and when it last stood in for the program.
  Engine::Descriptors descriptors_;
  Time deadline_ = kNever;
  Time workedAt_{};
  Time cheapestNap_ = kNever;  // in processor time
  // Each names an absence by when the program left.
  Time countedAbsence_ = kNever;  // the last that counted as a takeover
  Time gracedAbsence_ = kNever;   // the last in which a sleeping program was given time to wake
};

}  // namespace sdp::engine
