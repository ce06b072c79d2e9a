#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fabric/address.h"
#include "fabric/fabric.h"
#include "sdp/settings.h"

namespace sdp::sockets {

struct Transports {
  bool shm = false;
  bool rdma = false;
  bool tcp = false;
};

enum class Role : uint8_t { kClient, kServer };

// The complete options of one socket or server.
struct Profile {
  Transports transports{};
  Time fallbackDelay{};
  bool fallbackDelayRaised = false;  // above its default
  bool unixPaths = false;
  std::string directory{};
  std::vector<uint32_t> allowUsers{};
  Settings settings{};
  Tuning tuning{};
  Time attemptTimeout{};
  Time acceptTimeout{};
  uint32_t retries = 0;

  Transports transportsFor(Role, const Address&, bool /*namesNoHost*/ = false) const { return transports; }
};

}  // namespace sdp::sockets
