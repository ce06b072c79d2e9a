#include "fabric/os/random_id.h"

#include <sys/random.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "fabric/os/system_failure.h"
#include "fabric/secret.h"

namespace sdp {
namespace {

constinit std::array<std::atomic<uint64_t>, 2> randomKey{};
constinit std::atomic<uint64_t> randomCount{0};

}  // namespace

Failure seedRandomValues() {
  std::array<uint64_t, 2> key{};
  // Early in a boot, the kernel may not have enough yet.
  if (getrandom(key.data(), sizeof key, GRND_NONBLOCK) != sizeof key) return systemFailure("getrandom");
  std::ranges::copy(key, randomKey.begin());
  return {};
}

void fillUnguessably(std::span<std::byte> bytes) {
  const auto key = std::bit_cast<Secret>(std::array{randomKey[0].load(), randomKey[1].load()});
  for (size_t done = 0; done < bytes.size(); done += sizeof(uint64_t)) {
    const uint64_t word = sipHash(key, randomCount++);
    std::memcpy(&bytes[done], &word, std::min(sizeof word, bytes.size() - done));
  }
}

}  // namespace sdp
