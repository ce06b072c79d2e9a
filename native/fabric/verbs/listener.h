// Listens on one address and port, or on every device, present or to come.
#pragma once

#include "fabric/verbs/fabric_state.h"

namespace sdp::verbs {

Opened<Listener> listen(FabricState& fabric, const ListenOptions& options, ListenerEvents& events);
Opened<Listener> listenForResume(FabricState& fabric, ListenerEvents& events);

}  // namespace sdp::verbs
