#pragma once

#include <napi.h>

namespace sdp::addon {

// Adds the functions that lib/platform/policy.ts declares, and getLimits().
void definePolicy(Napi::Object& exports);

}  // namespace sdp::addon
