#include <string>

#include "unit/fixtures.h"

namespace sdp::testing {
namespace {

std::vector<std::byte> fromHex(std::string text, size_t zeros = 0) {
  std::erase(text, ' ');
  std::vector<std::byte> bytes(text.size() / 2 + zeros);
  for (size_t i = 0; i < text.size() / 2; i++) bytes[i] = std::byte(std::stoi(text.substr(2 * i, 2), {}, 16));
  return bytes;
}

Address documentationAddress(uint8_t host, uint16_t port) {
  return {.ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 192, 0, 2, host}, .port = port};
}

TEST_CASE("wire: the handshake matches the golden vectors") {
  const Hello hello{16, 2064, 0};
  const Address from = documentationAddress(2, 49152);
  const auto full = fromHex(
      "00000010 0000005c 00000000 00000000 22400001 00000810 00000810 c0000000"
      "00000000 00000000 00000000 c0000202 00000000 00000000 00000000 c0000201",
      28);
  const auto brief = fromHex("00000010 00000020 00000000 00000000 22400001 00000810 00000810 c0000000");
  const auto ack = fromHex("01000010 000000c4 00000000 00000000 22000001 00000810", 172);
  CHECK(std::ranges::equal(encodeShortHello(hello, from), brief));
  CHECK(std::ranges::equal(encodeHelloAck(hello), ack));
  for (const std::optional<Hello>& decoded : {decodeHello(full), decodeHello(brief), decodeHelloAck(ack)}) {
    REQUIRE(decoded);
    CHECK(decoded->bufs == 16);
    CHECK(decoded->bufferSize == 2064);
  }
}

TEST_CASE("wire: messages match the golden vectors") {
  const struct {
    Message message;
    const char* hex;
  } vectors[] = {
      {{{Mid::kData, 16, 21, 1, 0}}, "ff000010 00000015 00000001 00000000 68656c6c 6f"},
      {{{Mid::kData, 16, 16, 1, 9}}, "ff000010 00000010 00000001 00000009"},
      {{{Mid::kChRcvBuf, 16, 20, 18, 3}, {32768}}, "0b000010 00000014 00000012 00000003 00008000"},
      {{{Mid::kSrcAvail, 16, 33, 19, 4}, {100000, {0x7f0000001000, 0x1234}}},
       "fe000010 00000021 00000013 00000004 000186a0 00001234 00007f00 00001000 41"},
      {{{Mid::kRdmaRdCompl, 15, 20, 5, 19}, {99999}}, "0600000f 00000014 00000005 00000013 0001869f"},
      {{{Mid::kDisConn, 16, 16, 20, 5}}, "02000010 00000010 00000014 00000005"},
  };
  for (const auto& vector : vectors) {
    INFO(std::string(vector.hex));
    const std::vector<std::byte> golden = fromHex(vector.hex);
    Message decoded;
    REQUIRE(decodeMessage(golden, decoded));
    for (const Message& message : {vector.message, decoded}) {
      std::vector<std::byte> encoded(payloadOffset(message.header.mid), std::byte{0xaa});
      encodeMessage(message.header, message.extension, encoded);
      CHECK(std::ranges::equal(encoded, Bytes(golden).first(golden.size() - message.payloadSize())));
    }
  }
}

TEST_CASE("wire: only a usable SDP Hello is taken") {
  const auto with = [](size_t offset, uint8_t value) {
    auto bytes = encodeShortHello({7, 2064, kAllFeatures}, {});
    bytes[offset] = std::byte{value};
    return decodeHello(bytes).has_value();
  };
  CHECK(with(16, 0x20));  // another minor version
  CHECK(with(18, 0xff));  // unknown features
  CHECK_FALSE(with(0, 1));
  CHECK_FALSE(with(16, 0x11));
  CHECK_FALSE(with(19, 0));  // no adverts
  CHECK_FALSE(with(3, 3));   // too few buffers ever to carry payload
  CHECK_FALSE(with(26, 0));  // buffers with room for only a header
  CHECK_FALSE(decodeHello(Bytes(encodeShortHello({7, 2064}, {})).first(27)));
  CHECK_FALSE(decodeHelloAck(encodeShortHello({7, 2064}, {})));
}

TEST_CASE("wire: sequence numbers compare across the wrap") {
  CHECK(isAfter(0, UINT32_MAX));
  CHECK_FALSE(isAfter(UINT32_MAX, 0));
  CHECK_FALSE(isAfter(5, 5));
}

}  // namespace
}  // namespace sdp::testing
