// A handler may read, write or close a socket, or jump away and never return. It must not do so in the middle
// of a hook that holds the lock. Blocking signals around each hook would cost more than the hook saves.
//
// So once a stream may join, each of the program's handlers is called through a function of ours. If that
// finds the thread inside a hook, it makes the signal pending again until the hook has finished. The program
// goes on seeing its own handlers in sigaction(2). Those of faults, such as SIGSEGV and SIGBUS, are left
// alone.
#pragma once

namespace sdp::library {

void deferSignalsFromNowOn();

}  // namespace sdp::library
