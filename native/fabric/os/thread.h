#pragma once

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <functional>

namespace sdp {

// Its thread takes no signal that is meant for the process, and all its calls are OwnCalls. A name has at
// most 15 characters.
[[nodiscard]] bool startDetachedThread(const char* name, std::function<void()> body);

// What one of the program's threads is doing inside sdp-net. Its signal handlers read and write this too.
struct ThreadState {
  // Lets the handlers of the deferred signals run.
  void deliverSignals();

  std::atomic<int> ownCalls{0};
  // Signals that came while it was in OwnCalls or asleep. They are pending again, and blocked.
  std::atomic<uint64_t> deferredSignals{0};
  std::atomic<uint64_t> blockedAnyway{0};  // those of them that the program lets in only while it waits
  std::atomic<bool> isAsleep{false};
  int wakeUps = -1;  // an eventfd that ends its sleep
  int handlers = 0;  // of the program's, that it is in
};
inline constinit thread_local ThreadState thisThread;

// While one lives, the thread's calls of libc are sdp-net's own, which the hooks pass by. It is not
// cancelled, and in the library its signals are deferred, so it can hold a lock.
class OwnCalls {
 public:
  OwnCalls() {
    if (change(1) == 1) pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation_);
  }
  OwnCalls(const OwnCalls&) = delete;
  OwnCalls& operator=(const OwnCalls&) = delete;
  ~OwnCalls() {
    if (change(-1) > 0) return;
    pthread_setcancelstate(cancellation_, nullptr);
    if (thread_.deferredSignals.load(std::memory_order_relaxed) != 0) thread_.deliverSignals();
  }

  static bool areUnderWay() { return thisThread.ownCalls.load(std::memory_order_relaxed) > 0; }
  // Runs a call that sleeps. The thread may be cancelled there, and its clean-up must then meet the hooks.
  template <typename Sleep>
  auto whileAsleep(Sleep sleep) const {
    thread_.isAsleep = true;
    const int depth = thread_.ownCalls.exchange(0);
    pthread_setcancelstate(cancellation_, nullptr);
    const auto result = sleep();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    thread_.ownCalls = depth;
    thread_.isAsleep = false;
    return result;
  }

 private:
  // Only this thread and its handlers use the count, so it needs no locked instruction.
  int change(int by) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const int depth = thread_.ownCalls.load(std::memory_order_relaxed) + by;
    thread_.ownCalls.store(depth, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return depth;
  }

  ThreadState& thread_ = thisThread;
  int cancellation_ = PTHREAD_CANCEL_DISABLE;
};

}  // namespace sdp
