// The library's side of `sdp-net stat`, `capture` and `compare`.
#pragma once

#include "hooks/descriptor_table.h"

namespace sdp::library {

// It starts the background thread, so call it only once a connection has been busy.
void becomeVisible();
void countEnded(int fd, const hooks::Slot& slot);
void resetStatInChild();

}  // namespace sdp::library
