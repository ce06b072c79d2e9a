#pragma once

#include <algorithm>
#include <climits>
#include <ctime>

#include "sdp/settings.h"

namespace sdp::engine {

inline Time steadyNow() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return std::chrono::seconds(now.tv_sec) +
         std::chrono::duration_cast<Time>(std::chrono::nanoseconds(now.tv_nsec));
}

// The timeout for poll(2) or epoll_wait(2) that ends no earlier than `deadline`.
inline int millisecondsUntil(Time deadline, Time now) {
  if (deadline == kNever) return -1;
  const auto count = std::chrono::ceil<std::chrono::milliseconds>(deadline - now).count();
  return static_cast<int>(std::clamp<int64_t>(count, 0, INT_MAX));
}

}  // namespace sdp::engine
