#pragma once

#include <functional>

namespace sdp {

// Starts a thread with a small stack, which takes none of the program's signals. False if the process can
// make no more: std::thread could say that only by throwing.
bool startDetachedThread(const char* name, std::function<void()> body);

}  // namespace sdp
