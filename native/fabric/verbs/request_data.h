#pragma once

#include <array>

#include "fabric/verbs/cm.h"

namespace sdp::verbs {

// The 56 bytes of a connection request. The caller's come first, and the fabric marks each later part that it
// uses.
//
//   Offset  Bytes
//   0       the caller's. Up to 44 fit, but a request of more than 40 is never redirected.
//   40      "SR", and the port that the program dialled, from a dialler that follows redirects
//   44      "SDL", the IP version, and the last four bytes of the source and of the destination: see Loopback
struct RequestData {
  struct Redirectable {
    static constexpr std::array<char, 2> kMark{'S', 'R'};
    std::array<char, 2> mark;
    uint16_t dialledPort;  // big-endian
  };
  struct LoopbackEnds {
    static constexpr std::array<char, 3> kMark{'S', 'D', 'L'};
    std::array<char, 3> mark;
    Family family;
    std::array<uint8_t, 4> source;
    std::array<uint8_t, 4> destination;
  };

  // It lies in the event, where anything beyond what the dialler sent is zero.
  static RequestData& of(CmEvent& request) {
    return *reinterpret_cast<RequestData*>(request.privateData.data());
  }

  std::array<std::byte, 40> callers;
  Redirectable redirectable;
  LoopbackEnds loopback;
};
static_assert(sizeof(RequestData) == kMaxRequestData);

}  // namespace sdp::verbs
