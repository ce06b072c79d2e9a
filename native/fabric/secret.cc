#include "fabric/secret.h"

#include <bit>

namespace sdp {
namespace {

constexpr size_t kWord = sizeof(uint64_t);

// Of the first eight bytes, or as many as there are.
uint64_t littleEndian(std::span<const std::byte> bytes) {
  uint64_t word = 0;
  for (size_t i = 0; i < kWord && i < bytes.size(); i++) word |= std::to_integer<uint64_t>(bytes[i]) << 8 * i;
  return word;
}

}  // namespace

uint64_t sipHash(const Secret& secret, std::span<const std::byte> message) {
  const uint64_t k0 = littleEndian(secret);
  const uint64_t k1 = littleEndian(std::span(secret).subspan(kWord));
  std::array<uint64_t, 4> v{k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d, k0 ^ 0x6c7967656e657261,
                            k1 ^ 0x7465646279746573};
  const auto mix = [&v](size_t sum, size_t other, int bits) {
    v[sum] += v[other];
    v[other] = std::rotl(v[other], bits) ^ v[sum];
  };
  const auto rounds = [&](int count) {
    for (int i = 0; i < count; i++) {
      mix(0, 1, 13);
      v[0] = std::rotl(v[0], 32);
      mix(2, 3, 16);
      mix(0, 3, 21);
      mix(2, 1, 17);
      v[2] = std::rotl(v[2], 32);
    }
  };
  for (size_t at = 0; at <= message.size(); at += kWord) {
    const bool isLast = message.size() - at < kWord;
    const uint64_t word = littleEndian(message.subspan(at)) | (isLast ? uint64_t{message.size()} << 56 : 0);
    v[3] ^= word;
    rounds(2);
    v[0] ^= word;
  }
  v[2] ^= 0xff;
  rounds(4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

}  // namespace sdp
