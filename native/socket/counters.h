// What stats() reports.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "fabric/verbs/verbs.h"
#include "sdp/counters.h"
#include "socket/reasons.h"

namespace sdp::sockets {

inline constexpr std::array kTransportNames{
#define SDP_TRANSPORT(name) #name,
#define SDP_COUNTER(name, owner)
#define SDP_MESSAGE(name, count)
#define SDP_VERBS(name)
#include "socket/counters.def"
};

// How the connections of the whole process came out.
struct Outcomes {
  std::array<std::atomic<uint64_t>, kTransportNames.size()> established{};
  std::array<std::atomic<uint64_t>, kReasons.size()> fallbacks{};
};
Outcomes& outcomes();

struct WaitCounters {
  uint64_t spinHits = 0;
  uint64_t spinMisses = 0;
  uint64_t wakeUps = 0;
  uint64_t takeovers = 0;
};

// The counters of one engine.
struct EngineCounters {
  Counters protocol{};
  WaitCounters waits{};
  verbs::Counters verbs{};
};

// Counters by name. One without a group stands at the top of the report.
struct Statistic {
  const char* group;
  const char* name;
  uint64_t value;
};

// Sums the counters of the engines, and adds those of the process.
std::vector<Statistic> statistics(const std::vector<EngineCounters>& engines);

}  // namespace sdp::sockets
