#include "fabric/os/thread.h"

#include <pthread.h>

#include <bit>
#include <cerrno>
#include <csignal>
#include <memory>
#include <tuple>

namespace sdp {
namespace {

constexpr size_t kStackSize = 512 << 10;

// Signals for the process belong to the program's threads. A fault's goes to the thread that caused it.
sigset_t asynchronousSignals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGBUS, SIGSEGV, SIGILL, SIGFPE, SIGTRAP, SIGSYS}) sigdelset(&signals, fault);
  return signals;
}

struct ThreadStart {
  const char* name;
  std::function<void()> body;
};

void* runThread(void* argument) {
  const std::unique_ptr<ThreadStart> start(static_cast<ThreadStart*>(argument));
  pthread_setname_np(pthread_self(), start->name);
  const OwnCalls own;
  start->body();
  return nullptr;
}

}  // namespace

void ThreadState::deliverSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (uint64_t rest = deferredSignals.exchange(0) & ~blockedAnyway.exchange(0); rest != 0; rest &= rest - 1)
    sigaddset(&signals, std::countr_zero(rest) + 1);
  const int error = errno;
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  errno = error;
}

bool startDetachedThread(const char* name, std::function<void()> body) {
  auto start = std::make_unique<ThreadStart>(ThreadStart{name, std::move(body)});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  const sigset_t blocked = asynchronousSignals();
  sigset_t before;
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, runThread, start.get()) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  if (started) std::ignore = start.release();
  return started;
}

}  // namespace sdp
