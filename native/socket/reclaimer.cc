#include "socket/reclaimer.h"

#include <algorithm>
#include <vector>

#include "socket/limits.h"
#include "socket/stream.h"

namespace sdp::sockets {
namespace {

constexpr Time kIdleTime = std::chrono::seconds(1);
constexpr Time kPressureTime = std::chrono::seconds(5);
constexpr Time kMemoryReviewInterval = std::chrono::milliseconds(100);
// A process may be moved to another cgroup, and a cgroup be given a limit.
constexpr Time kLimitSearchInterval = std::chrono::seconds(10);
// A stream returns within microseconds, unless a program has yet to read its bytes.
constexpr Time kFirstClosingPause = std::chrono::microseconds(100);
constexpr Time kClosingTime = std::chrono::seconds(1);
constexpr uint64_t kLargestReserve = 64 << 20;

}  // namespace

Failure Reclaimer::admit() {
  const Time now = engine::steadyNow();
  if (now >= findLimitsAt_) {
    const Cgroups cgroups;
    limits_.emplace(cgroups);
    engine_.setHasCpuQuota(cgroups.hasCpuQuota());
    findLimitsAt_ = now + kLimitSearchInterval;
    reviewAt_ = {};
  }
  reviewMemory(now);
  if (hasMemoryLimit_) wakeAt(reviewAt_);
  return now < pressureEnd_ ? pressure_ : Failure{};
}

// The budget may take half of what is left beyond a reserve for the program. Mapped pages count against a
// cgroup only once they are touched, so the reserve also grows with the budget.
void Reclaimer::reviewMemory(Time now) {
  if (!limits_ || now < reviewAt_) return;
  reviewAt_ = now + kMemoryReviewInterval;
  const auto [limit, left] = limits_->room();
  Budget& budget = stack_.budget();
  const uint64_t used = budget.bytes;
  const uint64_t reserve = std::min(limit / 8, kLargestReserve);
  const uint64_t most = left / 2 + used - std::min(left / 2 + used, (reserve + used / 2) / 2);
  hasMemoryLimit_ = limit != UINT64_MAX;
  budget.memoryLimit = std::min<uint64_t>(limits().memoryLimit, hasMemoryLimit_ ? most : UINT64_MAX);
  if (left < reserve / 2)
    giveWay({Cause::kMemoryLimit, ENOBUFS, "the program is near its own limit on memory"});
}

void Reclaimer::onShortage() {
  if (idleAt_ != kNever) return;
  const Time now = engine::steadyNow();
  for (Stream* stream : streams_) stream->takeUse();
  idleAt_ = now + kIdleTime;
  closesLinksUntil_ = std::max(closesLinksUntil_, now);
  wake();
}

void Reclaimer::giveWay(const Failure& why) {
  const Time now = engine::steadyNow();
  if (now < pressureEnd_ ||
      (stack_.budget().bytes == 0 && std::ranges::none_of(streams_, &Stream::isMeeting)))
    return;
  pressure_ = why;
  pressureEnd_ = now + kPressureTime;
  mustGiveWay_ = true;
  wake();
}

void Reclaimer::beginCapture() {
  captures_++;
  for (Stream* stream : streams_) stream->wake();
}

void Reclaimer::takeBack(bool onlyIdle, Time now) {
  // One that has yet to join finishes at once, and so leaves the set.
  for (Stream* stream : std::vector(streams_.begin(), streams_.end())) {
    if (!onlyIdle || !stream->takeUse()) stream->giveWay();
  }
  closesLinksUntil_ = now + kClosingTime;
  closingPause_ = kFirstClosingPause;
}

void Reclaimer::run(Time now) {
  if (hasMemoryLimit_ && now >= reviewAt_) {
    reviewMemory(now);
    const uint64_t moved = stack_.counters().bytesSent + stack_.counters().bytesReceived;
    isResting_ = std::exchange(bytesMoved_, moved) == moved;
  }
  if (std::exchange(mustGiveWay_, false)) takeBack(false, now);
  if (now >= idleAt_) {
    idleAt_ = kNever;
    takeBack(true, now);
  }
  if (closesLinksUntil_ != Time::zero()) engine_.links().closeUnused();
  if (now >= closesLinksUntil_) closesLinksUntil_ = {};
  if (closesLinksUntil_ != Time::zero()) wakeAt(now + (closingPause_ += closingPause_ / 4));
  if (hasMemoryLimit_ && !isResting_) wakeAt(reviewAt_);
  wakeAt(idleAt_);
}

}  // namespace sdp::sockets
