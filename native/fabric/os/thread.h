#pragma once

#include <pthread.h>

#include <functional>
#include <optional>

namespace sdp {

// Starts a thread with a small stack, which takes none of the program's signals. Nothing if the process can
// make no more: std::thread could say that only by throwing.
std::optional<pthread_t> startThread(const char* name, std::function<void()> body);
// The same, for one that nobody joins. False if it could not be made.
bool startDetachedThread(const char* name, std::function<void()> body);

}  // namespace sdp
