#include "library/signals.h"

#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <array>

#include "fabric/os/thread.h"
#include "hooks/libc.h"

namespace sdp::library {
namespace {

using hooks::next;
using hooks::SignalHandler;
using Handler = void (*)(int, siginfo_t*, void*);

constexpr int kSignalCount = 64;

// What the program asked for.
struct Disposition {
  std::atomic<Handler> handler{nullptr};
  std::atomic<int> flags{0};
};
constinit std::array<Disposition, kSignalCount + 1> dispositions{};
constinit std::atomic<bool> defers{false};

bool isDeferrable(int signal) {
  const bool isFault = signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
                       signal == SIGTRAP || signal == SIGSYS || signal == SIGABRT;
  return signal > 0 && signal <= kSignalCount && !isFault;
}

void onSignal(int signal, siginfo_t* info, void* context);

void defer(int signal, siginfo_t* info, ucontext_t& interrupted) {
  const int error = errno;
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_BLOCK, &only, nullptr);
  if (struct sigaction action{};
      (dispositions[signal].flags & SA_RESETHAND) != 0 && next.sigaction(signal, nullptr, &action) == 0) {
    action.sa_sigaction = onSignal;
    action.sa_flags |= SA_SIGINFO;
    next.sigaction(signal, &action, nullptr);
  }
  const uint64_t bit = uint64_t{1} << (signal - 1);
  if (sigismember(&interrupted.uc_sigmask, signal) == 1) thisThread.blockedAnyway |= bit;
  sigaddset(&interrupted.uc_sigmask, signal);
  thisThread.deferredSignals |= bit;
  next.syscall(long{SYS_rt_tgsigqueueinfo}, long{getpid()}, next.syscall(long{SYS_gettid}), long{signal},
               info);
  // It may be just about to sleep.
  if (thisThread.isAsleep && thisThread.wakeUps >= 0) eventfd_write(thisThread.wakeUps, 1);
  errno = error;
}

void onSignal(int signal, siginfo_t* info, void* context) {
  if (OwnCalls::areUnderWay() || thisThread.isAsleep)
    return defer(signal, info, *static_cast<ucontext_t*>(context));
  thisThread.handlers++;
  // A handler that takes one argument ignores the others.
  dispositions[signal].handler.load()(signal, info, context);
  thisThread.handlers--;
}

// Puts onSignal() in front of a handler. False if it needs none.
bool wrap(int signal, struct sigaction& action) {
  const bool isHandler = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  if (!isDeferrable(signal) || !isHandler || action.sa_sigaction == onSignal) return false;
  dispositions[signal].handler = std::exchange(action.sa_sigaction, onSignal);
  dispositions[signal].flags = std::exchange(action.sa_flags, action.sa_flags | SA_SIGINFO);
  return true;
}

void wrapInstalled(int signal) {
  struct sigaction action{};
  if (isDeferrable(signal) && next.sigaction(signal, nullptr, &action) == 0 && wrap(signal, action))
    next.sigaction(signal, &action, nullptr);
}

void unwrap(int signal, struct sigaction& action) {
  if (action.sa_sigaction != onSignal) return;
  action.sa_sigaction = dispositions[signal].handler;
  if ((dispositions[signal].flags & SA_SIGINFO) == 0) action.sa_flags &= ~SA_SIGINFO;
}

SignalHandler afterSetting(int signal, SignalHandler before) {
  struct sigaction action{};
  action.sa_handler = before;
  unwrap(signal, action);
  if (defers && before != SIG_ERR) wrapInstalled(signal);
  return action.sa_handler;
}

}  // namespace

void deferSignalsFromNowOn() {
  if (defers.exchange(true)) return;
  for (int signal = 1; signal <= kSignalCount; signal++) wrapInstalled(signal);
}

}  // namespace sdp::library

namespace sdp::hooks {

using library::afterSetting;

int sdp_sigaction(int signal, const struct sigaction* action, struct sigaction* before) {
  if (!library::isDeferrable(signal) || !library::defers) return next.sigaction(signal, action, before);
  // The two may be one structure.
  struct sigaction wanted{};
  if (action != nullptr) wanted = *action;
  if (next.sigaction(signal, nullptr, before) != 0) return -1;
  if (before != nullptr) library::unwrap(signal, *before);
  if (action == nullptr) return 0;
  library::wrap(signal, wanted);
  return next.sigaction(signal, &wanted, nullptr);
}

SignalHandler sdp_signal(int signal, SignalHandler handler) {
  return afterSetting(signal, next.signal(signal, handler));
}
SignalHandler sdp_bsd_signal(int signal, SignalHandler handler) { return sdp_signal(signal, handler); }
SignalHandler sdp_sysv_signal(int signal, SignalHandler handler) {
  return sdp___sysv_signal(signal, handler);
}
SignalHandler sdp___sysv_signal(int signal, SignalHandler handler) {
  return afterSetting(signal, next.__sysv_signal(signal, handler));
}
SignalHandler sdp_sigset(int signal, SignalHandler handler) {
  return afterSetting(signal, next.sigset(signal, handler));
}

}  // namespace sdp::hooks
