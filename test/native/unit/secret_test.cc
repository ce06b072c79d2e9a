#include "fabric/secret.h"

#include <doctest/doctest.h>

namespace sdp {
namespace {

TEST_CASE("SipHash gives the values of its paper and reference code") {
  Secret counting;
  for (size_t i = 0; i < counting.size(); i++) counting[i] = static_cast<std::byte>(i);
  const std::span<const std::byte> bytes(counting);
  CHECK(sipHash(counting, bytes.first(0)) == 0x726fdb47dd0e0e31);
  CHECK(sipHash(counting, bytes.first(8)) == 0x93f5f5799a932462);
  CHECK(sipHash(counting, bytes.first(15)) == 0xa129ca6149be45e5);
}

}  // namespace
}  // namespace sdp
