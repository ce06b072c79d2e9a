// Memory for large 'data' chunks. Fresh heap memory for each one is slower than TCP, because every collection
// hands it back to the kernel and the next chunks fault it in again. These blocks come back when their chunk
// is collected.
#pragma once

#include <napi.h>

#include "fabric/fabric.h"

namespace sdp::addon {

// An ArrayBuffer of exactly `size` bytes, with `bytes` set to them. Empty if all blocks are out: nothing
// waits.
Napi::Value takeDeliveryBlock(Napi::Env env, size_t size, MutableBytes& bytes);

// Frees the blocks that have lain unused since the last call. Says whether to call again.
bool tidyDeliveryBlocks();

}  // namespace sdp::addon
