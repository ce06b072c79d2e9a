// Another addon may be given a socket's descriptor. A stream returns to TCP before such an addon, or a
// library that it has loaded, moves the socket's bytes or waits for them.
#pragma once

#include "addon/rebind.h"

namespace sdp::addon {

// It hooks the addons that are loaded now. Rebinding Node's import that it gives hooks all later ones.
Import hookOtherAddons();

}  // namespace sdp::addon
