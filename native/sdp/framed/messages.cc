#include "sdp/framed/messages.h"

#include <algorithm>

#include "sdp/credits.h"

namespace sdp::framed {
namespace {

constexpr uint8_t kRequestMark = 0x43;
// An offer fills the room in which the fabric would ask for a redirect, so a shared port's owner hears of it.
constexpr size_t kOfferSize = 44;

void append(std::vector<std::byte>& out, const Address& address) {
  const Bytes ip = std::as_bytes(std::span(address.ip));
  out.insert(out.end(), ip.begin(), ip.end());
  out.insert(out.end(), {static_cast<std::byte>(address.port >> 8), static_cast<std::byte>(address.port)});
}

}  // namespace

std::array<std::byte, Frame::kSize> encodeFrame(const Frame& frame) {
  std::array<std::byte, Frame::kSize> out{};
  store(out, 0, static_cast<uint8_t>(frame.type));
  store(out, 4, frame.length);
  store(out, 8, frame.offset);
  return out;
}

Frame decodeFrame(Bytes in) {
  return {static_cast<Frame::Type>(load<uint8_t>(in, 0)), load<uint32_t>(in, 4), load<uint64_t>(in, 8)};
}

std::vector<std::byte> encodeWelcome(const Welcome& welcome) {
  std::vector<std::byte> out(24 + welcome.contact.size());
  std::ranges::copy(welcome.secret, out.begin());
  store(out, 16, welcome.firstPath);
  resume::encodeContact(welcome.contact, std::span(out).subspan(24));
  return out;
}

std::optional<Welcome> decodeWelcome(Bytes in) {
  if (in.size() < Welcome::kFixedSize) return std::nullopt;
  Welcome welcome{.firstPath = load<uint64_t>(in, 16), .contact = resume::decodeContact(in.subspan(24))};
  std::ranges::copy(in.first(welcome.secret.size()), welcome.secret.begin());
  return welcome;
}

std::vector<std::byte> encodeRequest(const Request& request) {
  std::vector<std::byte> out(request.kind == Request::Kind::kOffer ? kOfferSize : Request::kSize);
  store(out, 0, kRequestMark);
  store(out, 1, static_cast<uint8_t>(request.kind));
  out[2] = request.token;
  store(out, 3, request.hello.features);
  store(out, 4, request.ownPort);
  store(out, 6, request.peerPort);
  store(out, 8, request.contactPort);
  store(out, 10, request.hello.bufs);
  store(out, 12, request.number);
  store(out, 16, request.id);
  store(out, 24, request.signature);
  store(out, 32, request.hello.bufferSize);
  return out;
}

std::optional<Request> decodeRequest(Bytes in) {
  if (in.size() < Request::kSize || load<uint8_t>(in, 0) != kRequestMark) return std::nullopt;
  Request request{.kind = static_cast<Request::Kind>(in[1]),
                  .token = in[2],
                  .ownPort = load<uint16_t>(in, 4),
                  .peerPort = load<uint16_t>(in, 6),
                  .contactPort = load<uint16_t>(in, 8),
                  .number = load<uint32_t>(in, 12),
                  .id = load<uint64_t>(in, 16),
                  .signature = load<uint64_t>(in, 24),
                  .hello = {load<uint16_t>(in, 10), load<uint32_t>(in, 32), load<uint8_t>(in, 3)}};
  if (request.kind == Request::Kind::kOffer || request.kind == Request::Kind::kRefusal) return request;
  const Hello& hello = request.hello;
  const bool usable = (hello.features & kSafeCredits) != 0 && hello.bufs >= Credits::forPayload(true) &&
                      hello.bufferSize >= kSmallBufferSize;
  return usable ? std::optional(request) : std::nullopt;
}

uint64_t Request::sign(const Secret& secret, const Address& dialler, const Address& listener,
                       bool isAnswer) const {
  Request blank = *this;
  blank.signature = isAnswer ? 1 : 0;
  std::vector<std::byte> message = encodeRequest(blank);
  append(message, dialler);
  append(message, listener);
  return sipHash(secret, message);
}

}  // namespace sdp::framed
