#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace sdp {

using Secret = std::array<std::byte, 16>;

// SipHash-2-4, by Aumasson and Bernstein.
uint64_t sipHash(const Secret& secret, std::span<const std::byte> message);
inline uint64_t sipHash(const Secret& secret, uint64_t number) {
  return sipHash(secret, std::as_bytes(std::span(&number, 1)));
}

}  // namespace sdp
