#pragma once

#include <napi.h>

namespace sdp::addon {

// Adds the functions that lib/platform/os-calls.ts declares.
void defineOsCalls(Napi::Object& exports);

}  // namespace sdp::addon
