// Values that no other process can guess.
#pragma once

#include <cstdint>
#include <span>

#include "fabric/failure.h"

namespace sdp {

// Takes a key from the kernel, so that nothing that follows can fail. A forked child must call it again.
Failure seedRandomValues();
void fillUnguessably(std::span<std::byte> bytes);

template <typename Value>
Value unguessable() {
  Value value{};
  fillUnguessably(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

// Never 0.
inline uint64_t randomId() { return unguessable<uint64_t>() | 1; }

}  // namespace sdp
