// A join at the connect costs about as much as three connections on TCP. So a client stops making those to a
// destination whose connections have all been too short to gain. They then begin as candidates.
#pragma once

#include <array>
#include <atomic>

#include "fabric/address.h"

namespace sdp::hooks {

// What the latest connections to one destination were like. It needs no lock.
class ShortConnections {
 public:
  // Destinations may share one, and then forget each other.
  static ShortConnections& to(const Address& destination) {
    static constinit std::array<ShortConnections, 256> all{};
    uint32_t digest = destination.port;
    for (const uint8_t byte : destination.ip) digest = digest * 31 + byte;
    ShortConnections& found = all[digest % all.size()];
    if (found.digest_.exchange(digest) != digest) found.inARow_ = 0;
    return found;
  }

  bool areUsual() const { return inARow_ >= kUsual; }
  void onEnded(bool wasShort) { inARow_ = wasShort ? std::min(inARow_ + 1, kUsual) : 0; }

 private:
  static constexpr uint32_t kUsual = 64;

  std::atomic<uint32_t> digest_{0};
  std::atomic<uint32_t> inARow_{0};
};

}  // namespace sdp::hooks
