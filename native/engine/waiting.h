// The clock and the sleep of a thread that runs an engine with no event loop.
#pragma once

#include "engine/engine.h"

namespace sdp::engine {

inline Time steadyNow() {
  return std::chrono::duration_cast<Time>(std::chrono::steady_clock::now().time_since_epoch());
}

// Until `deadline`, or until `interrupt` or one of `fabrics` is readable. Says whether `interrupt` is.
// A descriptor of -1 is none.
bool sleepUntil(Time deadline, int interrupt, const Engine::Descriptors& fabrics = {});

bool isReadable(const Engine::Descriptors& fabrics);

// Closes every socket, and blocks until all that was accepted has been sent, for at most `limit`.
void closeAndLinger(Engine& engine, Time limit);

}  // namespace sdp::engine
