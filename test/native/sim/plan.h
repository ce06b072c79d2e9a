// What a seed chooses before a run begins.
#pragma once

#include "sdp/settings.h"
#include "support/memory_fabric.h"

namespace sdp::testing {

inline constexpr Tuning kReadDepths{.responderResources = kDeviceMaximum, .initiatorDepth = kDeviceMaximum};

// Each run turns on only some kinds of trouble, so that none hides behind another.
struct Troubles {
  bool stalls = false;
  bool closes = false;
  bool aborts = false;
  bool deaths = false;
  bool failures = false;   // of allocations, registrations and requests
  bool squeezes = false;   // of the shared budget
  bool longWaits = false;  // in which nothing moves, whatever is under way
  bool silences = false;   // long, but only once all has come to rest
  bool busyPrograms = false;
  bool exits = false;
  bool resumes = false;  // the processes let streams move
  bool cuts = false;     // of cables and adapters
};

inline Troubles chooseTroubles(Random& random) {
  const bool resumes = random.percent(65);
  return {random.percent(60),
          random.percent(30),
          random.percent(20),
          random.percent(20),
          random.percent(25),
          random.percent(30),
          random.percent(15),
          random.percent(40),
          random.percent(60),
          random.percent(15),
          resumes,
          random.percent(resumes ? 75 : 5)};
}

inline Conditions chooseConditions(Random& random, const Troubles& troubles) {
  Conditions conditions{.delayed = random.percent(85),
                        .sendQueue = random.pick({1U, 2U, 5U, 16U, 128U}),
                        .pollBatch = random.pick({1U, 4U, 64U}),
                        .readDepth = random.pick<uint8_t>({0, 1, 2, 16, 16}),
                        .shortRoomPercent = random.pick({0U, 0U, 10U, 90U})};
  if (troubles.failures) {
    conditions.lockedBytes = random.pick<size_t>({SIZE_MAX, SIZE_MAX, 64 << 10, 160 << 10});
    conditions.lostRequestPercent = random.pick({0U, 30U});
    conditions.failPercent = random.pick({0U, 1U, 8U});
  }
  return conditions;
}

// Sizes are scaled down, so that a short run reaches every limit.
inline Settings chooseSettings(Random& random, uint32_t firstSequence) {
  return {.recvWindow = random.pick({1U, 3000U, 8192U, 65536U}),
          .rcvbufScale = random.pick({1U, 4U, 16U}),
          .maxRecvSize = random.pick({kSmallPayload, 2049U, 3000U, 4096U, 8192U}),
          .zeroCopyThreshold = random.pick({0U, 0U, 1U, 3000U, 10'000U}),
          .sendBuffer = random.pick({0U, 100U, 4096U, 1U << 20}),
          .readSize = random.pick({700U, 2048U, 16384U}),
          .features = static_cast<uint8_t>(random.percent(75) ? uint32_t{kAllFeatures}
                                                              : random.below(kAllFeatures + 1)),
          .firstSequence = firstSequence,
          .shrinkAfter = Time(random.pick({300, 5000, 1'000'000})),
          .cancelAfter = Time(random.pick({1, 300, 1'000'000})),
          .resumeTimeout = std::chrono::seconds(random.percent(85) ? 60 : random.pick({0, 2}))};
}

}  // namespace sdp::testing
