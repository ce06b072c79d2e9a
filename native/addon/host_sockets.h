#pragma once

#include <napi.h>

namespace sdp::addon {

// What the command line needs to look at other processes. lib/cli/host/binding.ts declares it.
void defineHostSockets(Napi::Object& exports);

}  // namespace sdp::addon
