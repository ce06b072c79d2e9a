#pragma once

#include "addon/rebind.h"
#include "hooks/libc.h"

// The Import that leads one of the calls of hooks/calls.def to its hook.
#define SDP_IMPORT(name, required)                                                                           \
  Import {                                                                                                   \
    #name, reinterpret_cast<void*>(hooks::sdp_##name), reinterpret_cast<void**>(&hooks::next.name.function), \
        required                                                                                             \
  }
