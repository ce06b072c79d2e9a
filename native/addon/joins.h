#pragma once

#include <napi.h>

#include "socket/counters.h"

namespace sdp::addon {

// The functions that lib/platform/joins.ts declares.
void defineJoins(Napi::Object& exports);

// Those of the whole process's joined streams.
sockets::EngineCounters joinCounters();

}  // namespace sdp::addon
