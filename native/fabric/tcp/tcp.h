// The fabric for streams that have lost their adapter. docs/standby-link.md describes it.
#pragma once

#include "fabric/standby.h"

namespace sdp::tcp {

Opened<StandbyFabric> openFabric();

}  // namespace sdp::tcp
