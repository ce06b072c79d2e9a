#include "sdp/send_half.h"

#include "support/pattern.h"
#include "unit/recording_pair.h"

namespace sdp::testing {
namespace {

struct Sending : OneHalf {
  using State = SendHalf::State;
  // What the first credits carry.
  static constexpr size_t kDirect = 4 * kSmallPayload;

  Sending() {
    settings.sendBuffer = 32 << 10;
    channel.start(kAllFeatures, 0, kSmallBufferCount);
    half.start(kSmallPayload + kHeaderSize);
  }

  size_t write(Bytes bytes) { return half.write(bytes, SendHalf::Source::kStable); }

  void grant(uint16_t credits = kMaxPostedReceives) {
    const Header update = next(Mid::kData, credits);
    REQUIRE(channel.admit(update));
    half.onAcknowledged(update.mseqAck);
    half.sendPayload();
  }

  SendHalf half{channel, budget, settings};
};

TEST_CASE_FIXTURE(Sending, "send half: a write goes out as far as its credits, and the rest is queued") {
  CHECK(write(pattern(0, 10'000)) == 10'000);
  CHECK(pair->sent.size() == 4);
  CHECK(half.unsent() == 10'000 - kDirect);
  CHECK_FALSE(half.restOwed());
  grant();
  CHECK((half.unsent() == 0 && budget.bytes == 0));
}

TEST_CASE_FIXTURE(Sending,
                  "send half: a write too large for the queue waits uncopied, until there is credit") {
  CHECK(write(pattern(0, 100'000)) == kDirect);
  CHECK((half.restOwed() && budget.bytes == 0));
  CHECK(half.blocked());
  grant();
  CHECK_FALSE(half.blocked());
  CHECK(write(pattern(kDirect, 100'000 - kDirect)) == 100'000 - kDirect);
  CHECK_FALSE(half.restOwed());
}

TEST_CASE_FIXTURE(Sending, "send half: a writer that stays ahead queues only small writes") {
  write(pattern(0, 10'000));
  half.onRound({});
  CHECK(write(pattern(10'000, 100)) == 100);
  CHECK(write(pattern(10'100, 20'000)) == 0);
}

TEST_CASE_FIXTURE(Sending, "send half: DisConn follows the queue, and nothing may be written after end()") {
  write(pattern(0, 10'000));
  half.end();
  half.sendPayload();
  CHECK((half.state() == State::kEnding && half.error() == EPIPE));
  grant();
  CHECK((half.state() == State::kEnded && half.finished()));
  CHECK(pair->sent.back().header.mid == Mid::kDisConn);
}

TEST_CASE_FIXTURE(Sending, "send half: letting go in the middle of a write sends no DisConn") {
  bool resets = false;
  SUBCASE("an unfinished write") { write(pattern(0, 100'000)); }
  SUBCASE("a close that resets") { resets = true; }
  half.release(resets);
  grant();
  CHECK((half.state() == State::kAbandoned && half.finished()));
  CHECK(counters.sent[Mid::kDisConn] == 0);
}

TEST_CASE_FIXTURE(Sending, "send half: what the loss of the connection tells the writer") {
  SUBCASE("the queue is dropped, even after an orderly close") {
    write(pattern(0, 10'000));
    half.onClosed(EPIPE, true);
    CHECK((half.state() == State::kClosed && half.error() == EPIPE && budget.bytes == 0));
  }
  SUBCASE("a writer that waits is given the error") {
    write(pattern(0, 100'000));
    half.onClosed(ECONNRESET, false);
    CHECK((!half.blocked() && half.error() == ECONNRESET));
  }
  SUBCASE("after the peer's orderly close, one write seems to succeed") {
    half.onClosed(EPIPE, true);
    CHECK(half.error() == 0);
    CHECK(write(pattern(0, 1)) == 1);
    CHECK((half.error() == EPIPE && pair->sent.empty()));
  }
}

TEST_CASE_FIXTURE(Sending,
                  "send half: it is backlogged from a round with payload waiting until all is acknowledged") {
  write(pattern(0, 10'000));
  CHECK_FALSE(half.backlogged());
  half.onRound({});
  grant();
  CHECK(half.backlogged());
  grant();
  CHECK_FALSE(half.backlogged());
}

}  // namespace
}  // namespace sdp::testing
