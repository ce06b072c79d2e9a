// Writes that bypass Node's handle. lib/net/small-writes.ts says why.
#pragma once

#include <napi.h>

namespace sdp::addon {

void defineSmallWrites(Napi::Object& exports);

}  // namespace sdp::addon
