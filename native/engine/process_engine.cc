#include "engine/process_engine.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "fabric/os/random_id.h"
#include "fabric/os/system_failure.h"
#include "fabric/os/thread.h"

namespace sdp::engine {
namespace {

constexpr Time kRdmaSearchInterval = std::chrono::seconds(1);
constexpr Time kLookInInterval = std::chrono::milliseconds(32);
constexpr Time kTrimInterval = std::chrono::seconds(1);
// A caller does this many rounds for others at most, and leaves the rest to the background thread.
constexpr int kRoundsPerCall = 8;
// The thread's timers run at multiples of this, so that thousands of streams can't wake it thousands of
// times.
constexpr Time kTimerGrain = std::chrono::milliseconds(2);

Time roundUp(Time time) { return time == kNever ? time : (time / kTimerGrain + 1) * kTimerGrain; }

}  // namespace

ProcessEngine::ProcessEngine(Budget& budget)
    : links_(budget),
      stack_(budget),
      interrupts_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
      open_(interrupts_ && control_.descriptor() >= 0 && links_.doorbells().descriptor() >= 0) {}

Failure ProcessEngine::startThread() {
  threadStarted_ = threadStarted_ || startDetachedThread("sdp-net", [this] { runThread(); });
  return threadStarted_ ? Failure{} : systemFailure("pthread_create", EAGAIN);
}

Fabric* ProcessEngine::openRdma(Failure& failure) {
  if (!mayUseRdma_) noRdma_ = {Cause::kSystem, EPERM, "the process was forked from one that uses RDMA"};
  hasLookedForRdma_ = true;
  // Looking for the libraries and devices costs more than a connection.
  if (!rdma_ && mayUseRdma_ && steadyNow() >= lookForRdmaAt_) {
    Opened<Fabric> opened = verbs::openFabric(verbsCounters_);
    noRdma_ = opened.value ? startThread() : opened.failure;
    if (!noRdma_ && !links_.doorbells().watch(opened.value->descriptor(), *this))
      noRdma_ = systemFailure("epoll_ctl");
    if (!isOutOfDescriptors(noRdma_.error)) lookForRdmaAt_ = steadyNow() + kRdmaSearchInterval;
    if (!noRdma_) {
      rdma_ = std::move(opened.value);
      openedAs_ = {geteuid(), getegid()};
      stack_.setRegistry(resumption_.emplace(stack_, *rdma_, unguessable<Secret>()));
      interruptThread();
    }
  }
  // The kernel refuses RDMA's descriptors to anyone but who opened them, and librdmacm never opens them
  // again.
  if (rdma_ && openedAs_ != std::pair(geteuid(), getegid()))
    noRdma_ = {Cause::kSystem, EACCES, "the process changed its user or group after opening RDMA"};
  if (noRdma_) failure = noRdma_;
  return noRdma_ ? nullptr : rdma_.get();
}

[[gnu::hot]] bool ProcessEngine::pollFabrics() {
  const bool onRdma = rdma_ && rdma_->poll();
  rdmaActive_ = rdmaActive_ || onRdma;
  return links_.poll() || onRdma;
}

[[gnu::hot]] bool ProcessEngine::arm() { return links_.arm() && (!rdma_ || rdma_->arm()); }

[[gnu::hot]] bool ProcessEngine::poll(Time now) {
  programSeen_ = true;
  const bool heard = pollFabrics();
  // A connection passes its news to its stream in one round, and that to the program in the next.
  for (int round = 0; round < 2 && (stack_.ready() || stack_.deadline() <= now); round++) stack_.run(now);
  return heard;
}

void ProcessEngine::pollControl() {
  control_.dispatch();
  pollFabrics();
}

// A program's thread has found RDMA's descriptor readable. That uses up the interrupt that the background
// thread may be waiting for.
void ProcessEngine::onReadable() {
  rdma_->onReadable();
  programSeen_ = rdmaActive_ = true;
  if (lookInAt_ == kNever) interruptThread();
}

// TCP has a kernel that goes on while the program computes. Waiting on RDMA's descriptor in its place would
// wake this thread for each message, so while the program keeps up, it only looks in now and then.
void ProcessEngine::standIn(Time now) {
  if (!rdma_ || (lookInAt_ != kNever && now < lookInAt_)) return;
  const bool programKeepsUp = programSeen_ && std::exchange(rdmaActive_, false);
  lookInAt_ = programKeepsUp ? now + kLookInInterval : kNever;
  const bool wasReady = stack_.ready();
  rdma_->onReadable();
  if (stack_.ready() && !wasReady) {
    rdmaActive_ = true;
    if (!programSeen_ && sleepers_ == 0) waitCounters_.takeovers++;
  }
  programSeen_ = false;
}

void ProcessEngine::prepareForExit(Time longestWait) {
  const Time end = steadyNow() + longestWait;
  for (bool first = true;; first = false) {
    {
      const Lock lock(*this);
      if (first) stack_.onExit();
      if (rdma_) rdma_->onReadable();
      pollControl();
      stack_.run(steadyNow());
      settle();
      if (!stack_.hasUnsent() || steadyNow() >= end) return;
    }
    ::poll(nullptr, 0, 1);
  }
}

void ProcessEngine::interruptThread() {
  if (std::exchange(threadWakesAt_, {}) != Time::zero()) eventfd_write(interrupts_.get(), 1);
}

void ProcessEngine::setThreadWatchesDoorbells(bool watches) {
  if (watches == doorbells_.areWatched) return;
  const int descriptor = doorbells_.poller.descriptor();
  if (!watches) control_.forget(descriptor);
  doorbells_.areWatched = watches && control_.watch(descriptor, doorbells_);
}

bool ProcessEngine::beginSleep() {
  if (stack_.ready() || !arm()) return false;
  sleepers_++;
  return true;
}

// A thread that sleeps counts on the doorbells, which this thread's polling may have turned off.
[[gnu::hot]] void ProcessEngine::settle() {
  bool unfinished = false;
  for (int round = 0; stack_.ready() || (sleepers_ > 0 && !arm()); round++) {
    unfinished = round == kRoundsPerCall;
    if (unfinished) break;
    if (!stack_.ready()) pollFabrics();
    stack_.run(steadyNow());
  }
  if (rdma_) heap_.notePeak(stack_.budget().bytes);
  if (trimAt_ == kNever && (links_.needsTrim() || (rdma_ && rdma_->needsTrim())))
    trimAt_ = steadyNow() + kTrimInterval;
  if (unfinished || nextWake() < threadWakesAt_) interruptThread();
}

void ProcessEngine::trimIfDue(Time now) {
  if (now < trimAt_) return;
  trimAt_ = kNever;
  links_.trim();
  heap_.trim(stack_.budget().bytes);
  if (rdma_ && rdma_->needsTrim()) rdma_->trim();
}

void ProcessEngine::runThread() {
  for (;;) {
    int timeout = 0;
    int rdma = -1;
    {
      const std::lock_guard lock(mutex_);
      threadWakesAt_ = {};
      eventfd_t count = 0;
      eventfd_read(interrupts_.get(), &count);
      pollControl();
      notifyWaiters();
      const Time now = steadyNow();
      standIn(now);
      trimIfDue(now);
      stack_.run(now);
      settle();
      if (rdma_ && lookInAt_ == kNever) rdma = rdma_->descriptor();
      const bool busy = stack_.ready() || (sleepers_ > 0 && !arm()) || (rdma >= 0 && !rdma_->arm());
      threadWakesAt_ = nextWake();
      if (!busy) timeout = millisecondsUntil(roundUp(threadWakesAt_), now);
    }
    std::array<pollfd, 3> watched{
        {{control_.descriptor(), POLLIN, 0}, {interrupts_.get(), POLLIN, 0}, {rdma, POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), timeout);
  }
}

}  // namespace sdp::engine
