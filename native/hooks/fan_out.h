// A write to shared memory costs much less than its read, which on TCP it doesn't. So a program that writes
// to many connections as fast as it can would fill every buffer: the bytes would fall out of the cache, and
// each turn of the reader's loop would take seconds. Refusing a write that TCP would take is no cure, since
// the program may be about to block or exit. Instead, while the readers are far behind, a large write takes
// about as long as on TCP.
#pragma once

#include <cstddef>

namespace sdp::hooks {

inline constexpr size_t kLargeWrite = 8 << 10;

// These need the lock. The second says whether that write should go on to waitForReaders().
void onLargeWrite(int fd, size_t size);
bool areReadersBehind();

// It takes the lock.
void waitForReaders(size_t sizeOfWrite);

}  // namespace sdp::hooks
