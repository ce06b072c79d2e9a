// What the engine tells a program. scripts/enums.mjs copies these enums to TypeScript.
#pragma once

#include <cstdint>

#include "fabric/failure.h"

namespace sdp::engine {

enum class Transport : uint8_t { kRdma, kTcp };

enum class EventType : uint8_t {
  kConnected,
  kDialFailed,  // with the failure
  kAccepted,    // with the new stream's id
  kReadable,    // with the count of unread bytes
  kEnd,         // of a stream's bytes, or of a server whose device has gone
  kReadFailed,  // with the failure
  kWriteReady,  // a writer's wait is over: with 0, or a negative errno
  kResized,
  kMoved,     // a stream goes on over a new path: with its Transport
  kDeferred,  // the addon's own: the callback that JavaScript asked for
  kClosed,    // the addon's own: the id is free again
};

struct Event {
  uint32_t id = 0;
  EventType type{};
  int64_t value = 0;
  const Failure* failure = nullptr;  // good until the engine is next used
};

}  // namespace sdp::engine
