// Where `sdp-net stat` and `sdp-net capture` reach a process. docs/internals/architecture.md has the
// requests.
#pragma once

#include <functional>
#include <string_view>

#include "socket/process.h"

namespace sdp::sockets {

// It gets each request other than "capture", with the lock held, once the asker has given the password.
using OperatorHandler = std::function<void(std::string_view request, Descriptor asker)>;

// Starts listening, if there is room. `kind` tells askers which requests the handler takes. It needs the
// lock.
void serveOperators(Process& process, std::string_view kind, OperatorHandler handler);

}  // namespace sdp::sockets
