// The kernel goes on sending for a process that has gone, and an adapter doesn't. Its children go on too.
#pragma once

namespace sdp::hooks {

// From now on, exit(3) first calls prepareForExit().
void watchForExit();
// Gives the kernel, and the children, what only this process has.
void prepareForExit();

}  // namespace sdp::hooks
