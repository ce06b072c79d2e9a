#pragma once

#include <optional>
#include <unordered_set>

#include "engine/process_engine.h"
#include "socket/memory_allowance.h"

namespace sdp::sockets {

class Stream;

// Takes memory and descriptors back, by returning streams to TCP and closing their links. A stream that has
// given way joins again once it is busy and there is room. All of it needs the process's lock.
class Reclaimer final : public Task {
 public:
  Reclaimer(Stack& stack, engine::ProcessEngine& engine) : Task(stack), engine_(engine) {}

  void add(Stream& stream) { streams_.insert(&stream); }
  void remove(Stream& stream) { streams_.erase(&stream); }

  // Before a stream joins.
  Failure admit();
  // A busy stream has found no room. Those that stay idle for the next second give theirs back.
  void onShortage();
  // The program is near one of its own limits. All streams give way, and none joins for a while.
  void giveWay(const Failure& why);
  // Between these two, every stream returns to TCP, where tcpdump can see it. Captures may overlap.
  void beginCapture();
  void endCapture() { captures_--; }
  bool isCaptured() const { return captures_ > 0; }
  // Under a limit on memory, it watches that for as long as bytes move.
  void onTraffic() {
    if (isResting_) isResting_ = false, wake();
  }

 private:
  void run(Time now) override;
  void reviewMemory(Time now);
  void takeBack(bool onlyIdle, Time now);

  engine::ProcessEngine& engine_;
  std::unordered_set<Stream*> streams_;
  std::optional<MemoryLimits> limits_;
  Failure pressure_;
  Time pressureEnd_{};
  Time findLimitsAt_{};
  Time reviewAt_{};
  Time idleAt_ = kNever;
  Time closesLinksUntil_{};
  Time closingPause_{};
  uint64_t bytesMoved_ = 0;
  uint32_t captures_ = 0;
  bool hasMemoryLimit_ = false;
  bool mustGiveWay_ = false;
  bool isResting_ = false;
};

}  // namespace sdp::sockets
