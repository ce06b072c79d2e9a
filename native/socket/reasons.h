#pragma once

#include <array>

#include "fabric/failure.h"

namespace sdp::sockets {

// Why a socket is not on SDP, as its user is told.
struct Reason {
  const char* code;
  Cause cause;
  const char* what;
  const char* remedy;
};

inline constexpr std::array kReasons{
#define SDP_REASON(code, cause, what, remedy) Reason{code, Cause::cause, what, remedy},
#include "socket/reasons.def"
};

// The result is an element of kReasons. A cause that has no reason of its own counts as a system error.
constexpr const Reason& reasonFor(Cause cause) {
  for (const Reason& reason : kReasons) {
    if (reason.cause == cause && cause != Cause::kNone) return reason;
  }
  return reasonFor(Cause::kSystem);
}

}  // namespace sdp::sockets
