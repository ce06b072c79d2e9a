#include "sdp/hello.h"

#include "sdp/credits.h"

namespace sdp {
namespace {

constexpr uint8_t kVersion = 0x22;
constexpr uint8_t kMaxAdverts = 1;
constexpr uint32_t kSmallestUsableBuffer = 64;

constexpr size_t kSignatureOffset = 32;  // these two in a HelloAck
constexpr size_t kTicketOffset = 40;
static_assert(kTicketOffset + resume::kTicketSize <= kHelloAckSize);

template <size_t kSize>
std::array<std::byte, kSize> encodeCommon(Mid mid, const Hello& hello) {
  std::array<std::byte, kSize> out{};
  encodeHeader({.mid = mid, .bufs = hello.bufs, .length = kSize}, out);
  store(out, 16, kVersion);
  store(out, 18, hello.features);
  store(out, 19, kMaxAdverts);
  store(out, 20, hello.bufferSize);
  return out;
}

std::optional<Hello> decodeCommon(Bytes in, Mid mid, size_t sizeOffset) {
  if (in.size() < sizeOffset + sizeof(uint32_t)) return std::nullopt;
  const Header header = decodeHeader(in);
  Hello hello{header.bufs, load<uint32_t>(in, sizeOffset), load<uint8_t>(in, 18)};
  const bool isSdp =
      header.mid == mid && load<uint8_t>(in, 16) >> 4 == kVersion >> 4 && in[19] != std::byte{0};
  const bool usable = hello.bufs >= Credits::forPayload((hello.features & kSafeCredits) != 0) &&
                      hello.bufferSize >= kSmallestUsableBuffer;
  if (!isSdp || !usable) return std::nullopt;
  return hello;
}

}  // namespace

std::array<std::byte, kShortHelloSize> encodeShortHello(const Hello& hello, const Address& from) {
  auto out = encodeCommon<kShortHelloSize>(Mid::kHello, hello);
  store(out, 17, static_cast<uint8_t>(static_cast<uint8_t>(from.family) << 4));
  store(out, 24, hello.bufferSize);
  store(out, 28, from.port);
  return out;
}

std::array<std::byte, kHelloAckSize> encodeHelloAck(const Hello& hello) {
  auto out = encodeCommon<kHelloAckSize>(Mid::kHelloAck, hello);
  store(out, kSignatureOffset, hello.signature);
  if (hello.ticket) resume::encodeTicket(*hello.ticket, std::span(out).subspan(kTicketOffset));
  return out;
}

std::optional<Hello> decodeHello(Bytes in) { return decodeCommon(in, Mid::kHello, 24); }

std::optional<Hello> decodeHelloAck(Bytes in) {
  std::optional<Hello> hello = decodeCommon(in, Mid::kHelloAck, 20);
  if (hello && (hello->features & kSigned) != 0 && in.size() >= kTicketOffset) {
    hello->signature = load<uint64_t>(in, kSignatureOffset);
  }
  if (hello && (hello->features & kResumption) != 0 && in.size() >= kTicketOffset + resume::kTicketSize)
    hello->ticket = resume::decodeTicket(in.subspan(kTicketOffset));
  return hello;
}

}  // namespace sdp
