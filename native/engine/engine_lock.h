#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace sdp::engine {

// Says which of two threads may use an engine. The program's thread takes it several times for each message,
// and nearly always finds it free, so that costs one atomic exchange. The background thread never waits for
// it, and holds it for one round at a time.
class EngineLock {
 public:
  // The program's thread.
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) wait();
  }
  // The background thread, which gives way to the other.
  bool try_lock() {  // NOLINT(readability-identifier-naming): as std::unique_lock needs it
    return !wanted_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire);
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  void wait() {
    constexpr int kYields = 200;
    wanted_.store(true, std::memory_order_relaxed);
    for (int tries = 0; held_.exchange(true, std::memory_order_acquire); tries++) {
      // If yielding has not been enough, the holder is doing something slow or has lost its core.
      tries < kYields ? std::this_thread::yield()
                      : std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    wanted_.store(false, std::memory_order_relaxed);
  }

  std::atomic<bool> held_{false};
  std::atomic<bool> wanted_{false};
};

}  // namespace sdp::engine
