#include "addon/loop_driver.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>

#include "fabric/tcp/tcp.h"

namespace sdp::addon {
namespace {

using namespace std::chrono_literals;
using engine::Transport;

// No new round begins after this long, so that timers, signals and other sockets get their turn.
constexpr Time kSlice = 100us;
// How long one round may go on delivering events. It gets longer if the rest of the loop's turn is long, or
// SDP would get far less of a busy loop than TCP does, whose ready sockets are all served in each turn.
constexpr Time kShortestDelivery = 2ms;
constexpr Time kLongestDelivery = 100ms;
constexpr int kDeferredPasses = 64;
// A spin looks at the loop's other descriptors this often.
constexpr Time kGlanceInterval = 10us;

template <typename T>
LoopDriver& driverOf(T* handle) {
  return *static_cast<LoopDriver*>(handle->data);
}

}  // namespace

LoopDriver::LoopDriver(uv_loop_t* loop, Budget& budget, Program& program)
    : loop_(loop),
      program_(program),
      engine_(budget),
      prepare_(makeHandle(uv_prepare_init, loop, this)),
      check_(makeHandle(uv_check_init, loop, this)),
      idle_(makeHandle(uv_idle_init, loop, this)),
      timer_(makeHandle(uv_timer_init, loop, this)),
      // Waking the loop is enough: it runs the engine before it sleeps again.
      async_(makeHandle<uv_async_t, uv_async_cb>(uv_async_init, loop, this, nullptr)),
      background_(engine_, lock_, [this] { uv_async_send(async_.get()); }) {}

Failure LoopDriver::openFabric(Transport transport) {
  if (engine_.fabric(transport) != nullptr) return {};
  if (transport != Transport::kRdma) return {Cause::kNoRoute, EINVAL};
  Opened<Fabric> opened = verbs::openFabric(counters_.verbs);
  if (!opened.value) return opened.failure;
  if (!watch(transport, *opened.value)) return {Cause::kSystem, EMFILE, "uv_poll_init failed"};
  engine_.attach(transport, std::move(opened.value));
  enableResume();
  uv_prepare_start(prepare_.get(), [](uv_prepare_t* prepare) { driverOf(prepare).beforeBlocking(); });
  return {};
}

bool LoopDriver::watch(Transport transport, const Fabric& fabric) {
  UvHandle<uv_poll_t>& poll = polls_[static_cast<size_t>(transport)];
  poll = makeHandle(uv_poll_init, loop_, this, fabric.descriptor());
  if (!poll) return false;
  uv_poll_start(poll.get(), UV_READABLE,
                [](uv_poll_t* ready, int, int) { driverOf(ready).onReadable(ready); });
  return true;
}

void LoopDriver::enableResume() {
  Secret seed;
  if (getentropy(seed.data(), seed.size()) != 0) return;
  std::unique_ptr<StandbyFabric> standby = tcp::openFabric().value;
  if (standby && !watch(Transport::kTcp, *standby)) standby.reset();
  engine_.enableResume(std::move(standby), seed);
}

void LoopDriver::afterCall() {
  background_.onActivity();
  updateLoopReference();
  // Another prepare handle may have run JavaScript after this one had let the loop sleep.
  if (std::exchange(loopMaySleep_, false)) keepFromBlocking();
}

void LoopDriver::onWrite(const Connection& connection) {
  policy_.expectAnswer();
  engine_.requestTrim();
  if (connection.sendHalf().unsent() > 0 || engine_.stage().batching()) background_.onBytesWaiting();
}

void LoopDriver::defer(uint32_t id) {
  deferred_.push_back(id);
  // libuv runs the check handles that were started last first, so this one comes before Node's immediates.
  uv_check_start(check_.get(), [](uv_check_t* check) { driverOf(check).onCheck(); });
}

void LoopDriver::exit(Time linger) {
  background_.stop();
  engine::closeAndLinger(engine_, linger);
  updateLoopReference();
}

void LoopDriver::updateLoopReference() {
  const bool wanted = engine_.sockets().keepsProcessAlive() || !deferred_.empty();
  if (wanted != std::exchange(referenced_, wanted)) (wanted ? uv_ref : uv_unref)(asHandle(prepare_));
}

void LoopDriver::updateTime() {
  now_ = engine::steadyNow();
  background_.onProgramPresent(now_);
}

void LoopDriver::deliver(const engine::Event& event) {
  background_.onActivity();
  program_.onEvent(event);
  updateTime();
}

// Node too goes on to those that these ask for in turn, before it reads again.
void LoopDriver::deliverDeferred() {
  for (int pass = 0; pass < kDeferredPasses && !deferred_.empty(); pass++) {
    deferredBatch_.swap(deferred_);
    for (const uint32_t id : deferredBatch_) deliver({id, engine::EventType::kDeferred});
    deferredBatch_.clear();
  }
}

// Says whether there was anything to do.
bool LoopDriver::round() {
  const bool hadEvents = !deferred_.empty() || engine_.sockets().mayHaveEvents();
  deliverDeferred();
  const auto [heard, worked] = engine_.round(now_);
  // Timers and clearing up after a failed dial are work too, but nothing answers them.
  if (heard) policy_.expectAnswer();
  if (worked) background_.onActivity();
  while (const std::optional<engine::Event> event = engine_.sockets().nextEvent()) {
    deliver(*event);
    if (now_ < deliverUntil_) continue;
    leftEventsAt_ = now_;
    break;
  }
  updateLoopReference();
  return worked || hadEvents;
}

void LoopDriver::onCheck() {
  const std::lock_guard lock(lock_);
  deliverDeferred();
  if (deferred_.empty()) uv_check_stop(check_.get());
  updateLoopReference();
}

// Events wait for beforeBlocking(), so that the loop runs its immediates between any two deliveries.
void LoopDriver::onReadable(uv_poll_t* poll) {
  const std::lock_guard lock(lock_);
  counters_.wakeUps++;
  policy_.expectAnswer();
  background_.onActivity();
  updateTime();
  engine_.onReadable(
      static_cast<Transport>(std::ranges::find(polls_, poll, &UvHandle<uv_poll_t>::get) - polls_.begin()));
}

void LoopDriver::beforeBlocking() {
  const std::lock_guard lock(lock_);
  uv_idle_stop(idle_.get());
  loopMaySleep_ = false;
  program_.onLoopTurn();
  updateTime();
  const Time away = now_ - std::min(now_, std::exchange(leftEventsAt_, kNever));
  deliverUntil_ = now_ + std::clamp(2 * away, kShortestDelivery, kLongestDelivery);
  round();
  policy_.onTurn(now_, kSlice);
  const Time sliceEnd = std::min(now_ + kSlice, deliverUntil_);
  while (policy_.expecting() || !deferred_.empty() || engine_.sockets().mayHaveEvents() || !engine_.arm()) {
    updateTime();
    if (loopHasWork() || now_ >= sliceEnd) return keepFromBlocking();
    if (round()) continue;
    const Spin outcome = spin();
    if (outcome == Spin::kInterrupted) return keepFromBlocking();
    if (outcome == Spin::kHit) round();
  }
  leftEventsAt_ = kNever;
  loopMaySleep_ = true;
  background_.onProgramAsleep();
  setTimer();
}

// Immediates, due timers and closing handles all make it zero.
bool LoopDriver::loopHasWork() const { return uv_backend_timeout(loop_) == 0; }

LoopDriver::Spin LoopDriver::spin() {
  const Time until = policy_.spinUntil(now_);
  if (until == Time::zero()) return Spin::kMissed;
  for (Time glanceAt = now_ + kGlanceInterval; now_ < until; updateTime()) {
    if (engine_.poll()) {
      counters_.spinHits++;
      policy_.onHit();
      background_.onActivity();
      return Spin::kHit;
    }
    if (now_ >= glanceAt) {
      if (loopHasNews()) return Spin::kInterrupted;
      yieldCore();
      glanceAt = now_ + kGlanceInterval;
    } else {
      sharesCore_ ? yieldCore() : engine::relax();
    }
  }
  counters_.spinMisses++;
  policy_.onMiss(now_);
  return Spin::kMissed;
}

bool LoopDriver::loopHasNews() {
  pollfd others{uv_backend_fd(loop_), POLLIN, 0};
  uv_update_time(loop_);
  return ::poll(&others, 1, 0) != 0 || loopHasWork();
}

// The kernel often wakes a peer on the waker's own core, where spinning would only keep it from answering.
// Yielding lets it run, and with both runnable the scheduler soon moves one to an idle core.
void LoopDriver::yieldCore() {
  const Time before = engine::steadyNow();
  sched_yield();
  updateTime();
  sharesCore_ = now_ - before >= engine::kShortestSwitch;
}

// An active idle handle keeps the loop from blocking, so it comes back after one turn.
void LoopDriver::keepFromBlocking() {
  uv_idle_start(idle_.get(), [](uv_idle_t*) {});
}

void LoopDriver::setTimer() {
  const Time deadline = engine_.deadline();
  if (deadline >= timerAt_) return;
  timerAt_ = deadline;
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Time>(deadline - now_, 1ms, 1h));
  uv_update_time(loop_);
  // It only wakes the loop: the next round does what is due.
  uv_timer_start(timer_.get(), [](uv_timer_t* timer) { driverOf(timer).timerAt_ = kNever; }, wait.count(), 0);
}

}  // namespace sdp::addon
