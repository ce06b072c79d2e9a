#include "sdp/recv_half.h"

#include "support/pattern.h"
#include "unit/recording_pair.h"

namespace sdp::testing {
namespace {

struct Receiving : OneHalf {
  using State = RecvHalf::State;

  Receiving() {
    settings.recvWindow = 16 << 10;
    REQUIRE_FALSE(half.open());
    channel.start(kAllFeatures, 0, kSmallBufferCount);
  }
  ~Receiving() {
    half.release();
    CHECK(half.close());
    CHECK((budget.bytes == 0 && budget.largeSockets == 0));
  }

  // Returns the rule that it broke.
  const char* arrive(uint32_t size) {
    const Buffer buffer = pair->posted.front();
    pair->posted.pop_front();
    half.onBufferUsed();
    const Message message{next(Mid::kData, kSmallBufferCount, size)};
    REQUIRE(channel.admit(message.header));
    const char* violation = size > 0 ? half.onPayload(message) : nullptr;
    std::ranges::copy(pattern(std::exchange(arrived, arrived + size), size), buffer.data);
    violation == nullptr&& size > 0 ? half.keep({buffer.data, size}, buffer) : half.recycle(buffer);
    return violation;
  }

  bool readsPattern(size_t size) {
    std::vector<std::byte> bytes(size);
    return half.read(bytes) == size && matchesPattern(std::exchange(read, read + size), bytes);
  }

  // The size that the peer is told that it may use.
  uint32_t resize(uint32_t wanted) {
    REQUIRE(half.onResizeRequest(wanted) == nullptr);
    for (const uint64_t acks = counters.sent[Mid::kChRcvBufAck];; arrive(0)) {
      half.refill();
      half.sendAnswers();
      if (counters.sent[Mid::kChRcvBufAck] > acks) return pair->sent.back().extension.size;
    }
  }

  RecvHalf half{channel, budget, settings};
  uint64_t arrived = 0;
  uint64_t read = 0;
};

TEST_CASE_FIXTURE(Receiving, "receive half: bytes keep their order between the heap and the buffers") {
  arrive(1000);
  arrive(2000);
  CHECK(readsPattern(500));
  half.pack();
  CHECK_FALSE(half.holdsNewBuffers());
  arrive(300);
  CHECK((half.holdsNewBuffers() && half.unread() == 2800));
  CHECK((readsPattern(2800) && half.caughtUp()));
}

TEST_CASE_FIXTURE(Receiving,
                  "receive half: a full window leaves credit for control alone, until it is read") {
  while (channel.credits().granted() >= Credits::forPayload(true)) {
    arrive(kSmallPayload);
    half.pack();
    half.refill();
    half.sendCreditUpdate();
  }
  CHECK((half.unread() >= half.window() && channel.posted() == 3));
  CHECK(readsPattern(half.unread()));
  half.refill();
  half.sendCreditUpdate();
  CHECK(pair->sent.back().header.bufs == kSmallBufferCount);
}

TEST_CASE_FIXTURE(Receiving, "receive half: DisConn ends it after the unread bytes, and nothing may follow") {
  arrive(10);
  CHECK(half.onDisConn() == nullptr);
  CHECK((half.state() == State::kEnded && readsPattern(10)));
  CHECK(half.onDisConn() != nullptr);
  CHECK(arrive(1) != nullptr);
}

TEST_CASE_FIXTURE(Receiving, "receive half: it remembers whether letting go threw anything away") {
  SUBCASE("bytes that were unread") {
    arrive(10);
    half.release();
  }
  SUBCASE("bytes that came later") {
    half.release();
    CHECK(half.state() == State::kDiscarding);
    arrive(10);
  }
  CHECK((half.state() == State::kDiscarded && half.unread() == 0));
}

TEST_CASE_FIXTURE(Receiving, "receive half: a peer can make it use only a few sizes of buffer") {
  CHECK(resize(4095) == kSmallPayload);
  CHECK(resize(4097) == 4096);
  CHECK(resize(40'000) == 32'768);
  CHECK(resize(UINT32_MAX) == settings.maxRecvSize);
  // Never less than was asked for here, since the peer goes on sending that much.
  CHECK(resize(9000) == 16'384);
  CHECK(resize(1) == kSmallPayload);
}

TEST_CASE_FIXTURE(Receiving, "receive half: growth is refused if the buffers can't be had") {
  pair->refusesMemory = true;
  CHECK(resize(32'768) == kSmallPayload);
  CHECK((counters.resizesRefused == 1 && budget.largeSockets == 0));
}

}  // namespace
}  // namespace sdp::testing
