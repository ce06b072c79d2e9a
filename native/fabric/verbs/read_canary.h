// Tells whether an RDMA Read has filled its buffer.
#pragma once

#include <cstdint>
#include <cstring>

#include "fabric/fabric.h"
#include "fabric/os/random_id.h"

namespace sdp::verbs {

// Soft-RoCE can give up a Read that it had to resend, and still report success (rxe_comp.c, check_ack). It
// fills a buffer in order, so a canary at the end outlives any such Read. A Read too short for a canary is
// answered by one packet, and can't be left half done.
class ReadCanary {
 public:
  static void plant(MutableBytes target) {
    if (target.size() >= kSize) std::memcpy(target.last(kSize).data(), &value(), kSize);
  }

  static bool survives(Bytes target) {
    return target.size() >= kSize && std::memcmp(target.last(kSize).data(), &value(), kSize) == 0;
  }

 private:
  static constexpr size_t kSize = sizeof(uint64_t);

  // Random, since a stream may carry any constant, such as those of this program.
  static const uint64_t& value() {
    static const uint64_t random = randomId();
    return random;
  }
};

}  // namespace sdp::verbs
