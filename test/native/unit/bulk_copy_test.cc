#include "fabric/shm/bulk_copy.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

namespace sdp::shm {
namespace {

using namespace std::chrono_literals;

// Sends 1 GiB in messages that take so long each way, and gives the share of them that was streamed.
double streamedShare(CopyPolicy& policy, std::chrono::nanoseconds ordinary,
                     std::chrono::nanoseconds streaming) {
  constexpr int kMessages = 16 << 10;
  int streamed = 0;
  for (int i = 0; i < kMessages; i++) {
    streamed += policy.streams() ? 1 : 0;
    // Now and then the thread loses its core in the middle of an ordinary copy.
    policy.onCopy(64 << 10, policy.streams() ? streaming : i % 100 == 0 ? 4ms : ordinary);
  }
  return static_cast<double>(streamed) / kMessages;
}

TEST_CASE("long messages are streamed only while that is clearly faster") {
  CopyPolicy policy;
  CHECK(streamedShare(policy, 3us, 4us) < 0.05);
  CHECK(streamedShare(policy, 5us, 4us) < 0.05);
  CHECK(streamedShare(policy, 11us, 4us) > 0.7);
  CHECK(streamedShare(policy, 11us, 4us) > 0.95);
  CHECK(streamedShare(policy, 3us, 4us) < 0.3);
  CHECK(streamedShare(policy, 3us, 4us) < 0.05);
}

TEST_CASE("a streaming copy writes exactly its bytes, at any alignment") {
  std::vector<std::byte> source(1024);
  for (size_t i = 0; i < source.size(); i++) source[i] = std::byte(1 + i % 251);
  for (size_t offset = 0; offset <= 64; offset++) {
    for (const size_t size : {0, 1, 63, 64, 65, 127, 128, 129, 900}) {
      const Bytes from = Bytes(source).subspan(offset % 7, size);
      std::vector<std::byte> target(1024);
      std::vector<std::byte> expected(1024);
      copyStreaming(MutableBytes(target).subspan(offset, size), from);
      std::ranges::copy(from, &expected[offset]);
      REQUIRE(target == expected);
    }
  }
}

}  // namespace
}  // namespace sdp::shm
