#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace sdp::tcp {

// Tells a network that has stopped from a peer that merely doesn't read, whose kernel still answers.
class StallDetector {
 public:
  enum class Verdict : uint8_t { kAllAcknowledged, kWaiting, kStalled };

  // About once a second, until all that was written has been acknowledged.
  Verdict check(int socket);

 private:
  using Clock = std::chrono::steady_clock;

  struct Silence {
    Clock::time_point noticed;
    int retries;  // by then
  };
  std::optional<Silence> silence_;
};

}  // namespace sdp::tcp
