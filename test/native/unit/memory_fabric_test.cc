// The other tests lean on the in-memory fabric's strictness, so each rule is shown to bite.
#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

TEST_CASE_FIXTURE(Scene, "the in-memory fabric records each broken rule") {
  RawPeer near({2, 64, 0});
  RawPeer far({2, 64, 0});
  far.listen(*serverFabric, address);
  near.dial(*clientFabric, address);
  settle();
  Buffer buffer;
  REQUIRE_FALSE(near.pair->allocate(64, buffer));
  const RemoteRange range = *far.pair->rdma()->expose(pattern(0, 32));

  Rule rule = Rule::kBadRead;
  SUBCASE("a stale key") {
    far.pair->rdma()->revoke();
    near.pair->rdma()->postRead(buffer, 32, range);
  }
  SUBCASE("a Read out of range") { near.pair->rdma()->postRead(buffer, 33, range); }
  SUBCASE("too many Reads") {
    rule = Rule::kQueueOverflow;
    for (int i = 0; i < 5; i++, near.pair->allocate(64, buffer))
      near.pair->rdma()->postRead(buffer, 1, range);
  }
  SUBCASE("no receive posted") {
    rule = Rule::kNoReceivePosted;
    for (int i = 0; i < 3; i++) near.sendData(0);
  }
  SUBCASE("a short buffer") {
    rule = Rule::kShortBuffer;
    near.sendData(49);
  }
  SUBCASE("a second release") {
    rule = Rule::kBufferMisuse;
    for (int i = 0; i < 2; i++) near.pair->release(buffer);
  }
  SUBCASE("a leak") { rule = Rule::kLeak; }
  near.pair->flush();
  near.pair.reset();
  REQUIRE_FALSE(network.violations().empty());
  CHECK(network.violations()[0].rule == rule);
}

}  // namespace
}  // namespace sdp::testing
