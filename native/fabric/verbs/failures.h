// What the adapter's and the connection manager's errors mean to a program.
#pragma once

#include "fabric/verbs/cm.h"

namespace sdp::verbs {

// A reject's private data.
std::vector<std::byte> encodeRejection(Cause cause, uint16_t redirectPort);

// For an event that ends a dial.
Failure dialFailure(const CmEvent& event);
// For a call of the connection manager that finds the way to a peer, or connects to it.
Failure routeFailure(const char* call, int error);
// Nothing for a flush, which is only the effect of some other failure.
Failure completionFailure(ibv_wc_status status);
Failure deviceLost();
Failure noDeviceHas(const Address& address);
Failure iwarpNotAskedFor();

}  // namespace sdp::verbs
