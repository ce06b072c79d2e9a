#pragma once

#include <napi.h>

namespace sdp::addon {

// How a stream has begun, unless it has failed.
enum class Outcome : uint8_t {
  kWaiting,   // an event is expected soon
  kOffered,   // an event may come, and is not worth waiting for
  kKeyFetch,  // the connection has had what it came for, and is not for the program
};

// The functions that lib/platform/joins.ts declares.
void defineJoins(Napi::Object& exports);

}  // namespace sdp::addon
