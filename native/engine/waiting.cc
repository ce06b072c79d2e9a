#include "engine/waiting.h"

#include <poll.h>

namespace sdp::engine {

bool sleepUntil(Time deadline, int interrupt, const Engine::Descriptors& fabrics) {
  std::array<pollfd, 1 + kTransportCount> watched{{{interrupt, POLLIN, 0}}};
  for (size_t i = 0; i < kTransportCount; i++) watched[i + 1] = {fabrics[i], POLLIN, 0};
  const std::chrono::duration<int64_t, std::micro> wait = std::max(deadline - steadyNow(), Time::zero());
  const timespec timeout{wait.count() / 1'000'000, wait.count() % 1'000'000 * 1000};
  ppoll(watched.data(), watched.size(), deadline == kNever ? nullptr : &timeout, nullptr);
  return watched[0].revents != 0;
}

bool isReadable(const Engine::Descriptors& fabrics) {
  std::array<pollfd, kTransportCount> watched{};
  for (size_t i = 0; i < kTransportCount; i++) watched[i] = {fabrics[i], POLLIN, 0};
  return poll(watched.data(), watched.size(), 0) != 0;
}

void closeAndLinger(Engine& engine, Time limit) {
  const Time end = steadyNow() + limit;
  engine.closeAll();
  for (engine.standIn(steadyNow()); engine.hasUnsent() && steadyNow() < end; engine.standIn(steadyNow())) {
    if (engine.arm()) sleepUntil(std::min(end, engine.deadline()), -1, engine.descriptors());
  }
}

}  // namespace sdp::engine
