// The library's side of `sdp-net stat`: an abstract Unix socket that sends a snapshot to this user and to
// root. The command finds its name among the process's descriptors, so it works from inside a private /tmp.
#pragma once

#include "hooks/descriptor_table.h"

namespace sdp::library {

// It starts the background thread, so call it only once a connection has been busy.
void becomeVisible();
void countEnded(const hooks::Slot& slot);
void resetStatInChild();

}  // namespace sdp::library
