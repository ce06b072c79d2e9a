// What stats() reports.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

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

// Counters by name. One without a group stands at the top of the report.
struct Statistic {
  const char* group;
  const char* name;
  uint64_t value;
};

// Those of the whole process. It takes the process's lock.
std::vector<Statistic> statistics();

}  // namespace sdp::sockets
