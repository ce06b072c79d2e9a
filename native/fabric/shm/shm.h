// The fabric between processes on one host. docs/shared-memory.md describes it.
#pragma once

#include "fabric/fabric.h"

namespace sdp::shm {

Opened<Fabric> openFabric();

}  // namespace sdp::shm
