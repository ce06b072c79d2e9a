// The sleep of a thread that runs an engine with no event loop.
#pragma once

#include "engine/clock.h"
#include "engine/engine.h"

namespace sdp::engine {

// Until `deadline`, or until `interrupt` or one of `fabrics` is readable. Says whether `interrupt` is.
// A descriptor of -1 is none.
bool sleepUntil(Time deadline, int interrupt, const Engine::Descriptors& fabrics = {});

bool isReadable(const Engine::Descriptors& fabrics);

// Closes every socket, and blocks until all that was accepted has been sent, for at most `limit`.
void closeAndLinger(Engine& engine, Time limit);

}  // namespace sdp::engine
