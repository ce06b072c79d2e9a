// A join at the connect costs about as much as three connections on TCP. So a client stops making those to a
// destination whose connections have all been too short to gain. They then begin as candidates. So do
// most of those to a server that has never announced itself, since the search for that takes six system
// calls.
#pragma once

#include <array>
#include <atomic>

#include "fabric/address.h"
#include "sdp/settings.h"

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
    if (found.digest_.exchange(digest) != digest) found.inARow_ = found.misses_ = 0;
    return found;
  }

  bool areUsual() const { return inARow_ >= kUsual; }
  void onEnded(bool wasShort) { inARow_ = wasShort ? std::min(inARow_ + 1, kUsual) : 0; }

  bool isUsuallyUnannounced() const { return misses_ >= kUsual; }
  bool isSearchDue(Time now) const { return now >= searchAt_.load(); }
  void onSearch(bool foundNothing, Time now) {
    misses_ = foundNothing ? std::min(misses_ + 1, kUsual) : 0;
    searchAt_ = now + kSearchInterval;
  }

 private:
  static constexpr Time kSearchInterval = std::chrono::milliseconds(10);
  static constexpr uint32_t kUsual = 64;

  std::atomic<uint32_t> digest_{0};
  std::atomic<uint32_t> inARow_{0};
  std::atomic<uint32_t> misses_{0};  // searches in a row that found no announcement
  std::atomic<Time> searchAt_{};
};

}  // namespace sdp::hooks
