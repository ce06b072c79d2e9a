#include "engine/spin_policy.h"

#include <doctest/doctest.h>

namespace sdp::engine {
namespace {

using namespace std::chrono_literals;

constexpr Time kLimit = 200us;

// A loop that sends a message and waits for the answer, over and over, on a fake clock.
struct Waiter {
  Waiter() { policy.setLimit(kLimit); }

  // The answer comes after `delay`. A spinner first loses the core for `lost`.
  void wait(Time delay, Time lost = {}) {
    policy.expectAnswer();
    policy.onTurn(now, {});
    const Time until = policy.spinUntil(now);
    if (until != Time::zero()) spins++;
    if (until == Time::zero()) {
      now += delay;
    } else if (now + delay + lost < until) {
      hits++;
      now += delay;
      policy.onHit();
    } else {
      const Time spent = kLimit + lost;
      wasted += spent;
      if (lost > 0us) policy.onCoreLost(now + spent, lost);
      policy.onMiss(now + spent);
      now += std::max(delay, spent);
    }
  }

  // A quick peer, and a rival that takes a time slice from each hundredth spin.
  void crowdFor(Time duration) {
    for (const Time end = now + duration; now < end;) wait(10us, spins % 100 == 99 ? 3ms : 0ms);
  }

  SpinPolicy policy;
  Time now = 1h;
  Time wasted{};
  int spins = 0;
  int hits = 0;
};

TEST_CASE("spinning: goes on through an occasional miss or lost time slice") {
  Waiter waiter;
  for (int i = 1; i <= 100'000; i++) waiter.wait(i % 50 == 0 ? 1ms : 10us, i % 5000 == 1 ? 3ms : 0ms);
  CHECK(waiter.hits > 97'000);
}

TEST_CASE("spinning: all but stops for a slow peer, and starts again for a quick one") {
  Waiter waiter;
  for (int i = 0; i < 10'000; i++) waiter.wait(1ms);
  CHECK(waiter.wasted < 100 * kLimit);
  for (int i = 0; i < 10'000; i++) waiter.wait(10us);
  CHECK(waiter.hits > 7000);
}

TEST_CASE("spinning: on crowded cores loses under 2% of the time, although most spins hit") {
  Waiter waiter;
  waiter.crowdFor(10s);
  CHECK(waiter.wasted > 0s);
  CHECK(waiter.wasted < 200ms);
}

TEST_CASE("spinning: rests after a short crowding only for a short time") {
  Waiter waiter;
  waiter.crowdFor(10ms);
  waiter.now += 40ms;
  const int hits = waiter.hits;
  waiter.wait(10us);
  CHECK(waiter.hits == hits + 1);
}

TEST_CASE("spinning: a limit of zero means never") {
  Waiter waiter;
  waiter.policy.setLimit({});
  waiter.wait(0us);
  CHECK(waiter.hits == 0);
  CHECK_FALSE(waiter.policy.expecting());
}

}  // namespace
}  // namespace sdp::engine
