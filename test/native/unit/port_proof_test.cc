#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

TEST_CASE("SipHash gives the values of its paper and reference code") {
  Secret counting;
  for (size_t i = 0; i < counting.size(); i++) counting[i] = static_cast<std::byte>(i);
  CHECK(sipHash(counting, {}) == 0x726fdb47dd0e0e31);
  CHECK(sipHash(counting, Bytes(counting).first(8)) == 0x93f5f5799a932462);
  CHECK(sipHash(counting, Bytes(counting).first(15)) == 0xa129ca6149be45e5);
}

TEST_CASE("a signature depends on the listener, the key, and each address and port") {
  Secret secret{};
  PortKey::Id id{};
  Address client{.port = 40'000};
  Address server{.port = 5432};
  const uint64_t before = PortKey::derive(secret, id).sign(client, server);
  SUBCASE("listener") { secret[15] = std::byte{1}; }
  SUBCASE("key") { id[7] = std::byte{1}; }
  SUBCASE("client's address") { client.ip[15] = 1; }
  SUBCASE("client's port") { client.port++; }
  SUBCASE("server's address") { server.ip[0] = 1; }
  SUBCASE("server's port") { server.port += 256; }
  CHECK(PortKey::derive(secret, id).sign(client, server) != before);
}

TEST_CASE_FIXTURE(Checked, "dial: with a key, an unsigned answer is never committed to") {
  listen();
  const Program& client = dial({.key = PortKey{}});
  settle();
  REQUIRE(client.dialFailure);
  CHECK(client.dialFailure->cause == Cause::kUnproven);
  CHECK(server.programs.empty());
  CHECK(network.totals().requests == 1);
}

}  // namespace
}  // namespace sdp::testing
