#pragma once

#include <unistd.h>

#include "fabric/shm/shm.h"
#include "support/scene.h"

namespace sdp::testing {

// A loopback address made of the process id, so that runs side by side never meet.
inline Address ownAddress() {
  Address address = Address::loopback(Family::kIpv4);
  const uint32_t id = getpid() | 1U << 23;
  for (int i = 0; i < 3; i++) address.ip[15 - i] = id >> (8 * i);
  address.port = 1;
  return address;
}

}  // namespace sdp::testing
