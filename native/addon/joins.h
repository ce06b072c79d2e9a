#pragma once

#include <napi.h>

namespace sdp::addon {

// The functions that lib/platform/joins.ts declares.
void defineJoins(Napi::Object& exports);

}  // namespace sdp::addon
