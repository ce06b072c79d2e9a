// The library's own operator new. read(2) and write(2) are safe in a signal handler that has interrupted
// malloc(3), so their hooks must not call that. Nor may they disturb a program that counts its allocations.
#pragma once

namespace sdp::library {

// Whether the kernel is refusing it memory, so that no stream should join.
bool isHeapShort();
// In a forked child, where another thread may have been in the middle of a change.
void resetHeap();

}  // namespace sdp::library
