#include "socket/counters.h"

#include "socket/limits.h"
#include "socket/process.h"

namespace sdp::sockets {
namespace {

struct EngineCounters {
  Counters protocol{};
  engine::ProcessEngine::WaitCounters waits{};
  verbs::Counters verbs{};
};

EngineCounters engineCounters() {
  Process* process = Process::get();
  if (process == nullptr) return {};
  engine::ProcessEngine& engine = process->engine();
  const Lock lock(engine);
  return {engine.stack().counters(), engine.waitCounters(), engine.verbsCounters()};
}

struct MemoryGauges {
  uint64_t bufferBytes = 0;
  uint64_t largeSockets = 0;
};

std::vector<Statistic> listCounters(const EngineCounters& engine, const MemoryGauges& memory) {
  const Counters& protocol = engine.protocol;
  const auto& waits = engine.waits;
  const auto eachWay = [&](auto count) { return std::pair(count(protocol.sent), count(protocol.received)); };
  std::vector<Statistic> list;
  const auto addMessage = [&](const char* name, std::pair<uint64_t, uint64_t> counts) {
    list.push_back({"sent", name, counts.first});
    list.push_back({"received", name, counts.second});
  };
#define SDP_TRANSPORT(name)
#define SDP_COUNTER(name, owner) list.push_back({nullptr, #name, (owner).name});
#define SDP_MESSAGE(name, count) \
  addMessage(#name, eachWay([](const MessageCounts& counts) { return count; }));
#define SDP_VERBS(name) list.push_back({"verbs", #name, engine.verbs.name});
#include "socket/counters.def"
  return list;
}

}  // namespace

Outcomes& outcomes() {
  static constinit Outcomes instance;
  return instance;
}

std::vector<Statistic> statistics() {
  std::vector<Statistic> totals =
      listCounters(engineCounters(), {limits().budget.bytes, limits().budget.largeSockets});
  for (size_t i = 0; i < kTransportNames.size(); i++) {
    totals.push_back({"established", kTransportNames[i], outcomes().established[i]});
  }
  for (size_t i = 0; i < kReasons.size(); i++) {
    if (const uint64_t count = outcomes().fallbacks[i])
      totals.push_back({"fallbacks", kReasons[i].code, count});
  }
  return totals;
}

}  // namespace sdp::sockets
