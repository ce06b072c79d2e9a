#include "engine/core_offer.h"

#include <doctest/doctest.h>

namespace sdp::engine {
namespace {

using namespace std::chrono_literals;

// The share of `length` for which a thread that waits every 50 µs sleeps in place of spinning.
double shareOffered(bool servesKernel, bool sharesCore, Time length = 60s) {
  constexpr Time kStep = 50us;
  CoreOffer offer;
  Time offered{};
  for (Time now = 1h; now < 1h + length; now += kStep) {
    if (servesKernel) offer.onKernelEvent();
    offer.isOpen(now) ? void(offered += kStep) : offer.onYield(sharesCore);
  }
  return static_cast<double>(offered.count()) / static_cast<double>(length.count());
}

TEST_CASE("a thread that serves TCP clients and has a core to itself offers it at once, and then rarely") {
  CHECK(shareOffered(true, false, 150ms) > 0.8);
  CHECK(shareOffered(true, false) < 0.06);
}

TEST_CASE("any other thread goes on spinning") {
  CHECK(shareOffered(false, false) == 0);
  CHECK(shareOffered(true, true) == 0);
}

}  // namespace
}  // namespace sdp::engine
