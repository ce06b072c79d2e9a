// Works around a fault in librdmacm 44, which deadlocks when a device goes, if devices were found on
// different threads. It sorts them by the low 32 bits of the difference between their addresses, and that
// holds only within one of malloc's arenas. So one thread of the process finds them all.
#pragma once

#include "fabric/verbs/library.h"

namespace sdp::verbs {

// Gives a replacement for rdma_get_devices, which calls `real` on that thread.
decltype(Library::getDevices) confineDiscovery(decltype(Library::getDevices) real);
// Call before what may meet a new device, since librdmacm would then look for it by itself. Cheap.
void discoverNewDevices();

}  // namespace sdp::verbs
