#include "sdp/resume/messages.h"

#include <algorithm>

namespace sdp::resume {
namespace {

// The first byte of all that is signed, so that no signature can pass for another. A request's is its
// kind.
enum Purpose : uint8_t { kAcceptance = 4, kClientPosition = 5, kServerPosition = 6 };

constexpr size_t kContactOffset = 24;  // in a ticket
constexpr size_t kSignedPositionSize = 9;

void storeHost(MutableBytes out, size_t offset, const Contact::Host& host) {
  std::ranges::copy(std::as_bytes(std::span(host)), &out[offset]);
}

uint64_t signEnds(const Secret& secret, uint8_t purpose, uint32_t number, const Address& dialler,
                  const Address& listener) {
  std::array<std::byte, 41> text{};
  store(text, 0, purpose);
  store(text, 1, number);
  storeHost(text, 5, dialler.ip);
  store(text, 21, dialler.port);
  storeHost(text, 23, listener.ip);
  store(text, 39, listener.port);
  return sipHash(secret, text);
}

uint64_t signPosition(Bytes message, const Secret& secret, Role sender, uint32_t path) {
  std::array<std::byte, 5 + kSignedPositionSize> text{};
  store<uint8_t>(text, 0, sender == Role::kClient ? kClientPosition : kServerPosition);
  store(text, 1, path);
  std::ranges::copy(message.subspan(kHeaderSize, kSignedPositionSize), &text[5]);
  return sipHash(secret, text);
}

}  // namespace

Contact contactOf(const Listener& listener, uint64_t id, const Address& own) {
  Contact contact{.process = id, .port = listener.port()};
  for (const Address& address : listener.addresses()) {
    if (address.family == own.family && !address.sameHost(own) && contact.hosts.size() < Contact::kMaxHosts)
      contact.hosts.push_back(address.ip);
  }
  return contact;
}

void encodeContact(const Contact& contact, MutableBytes out) {
  std::ranges::fill(out, std::byte{});
  store(out, 0, contact.process);
  store(out, 8, contact.port);
  const size_t room = (out.size() - Contact::kFixedSize) / sizeof(Contact::Host);
  for (size_t i = 0; i < std::min(room, contact.hosts.size()); i++)
    storeHost(out, Contact::kFixedSize + i * sizeof(Contact::Host), contact.hosts[i]);
}

Contact decodeContact(Bytes in) {
  Contact contact{load<uint64_t>(in, 0), load<uint16_t>(in, 8)};
  Contact::Host host;
  for (in = in.subspan(Contact::kFixedSize); in.size() >= host.size(); in = in.subspan(host.size())) {
    std::memcpy(host.data(), in.data(), host.size());
    if (host == Contact::Host{} || contact.hosts.size() == Contact::kMaxHosts) break;
    contact.hosts.push_back(host);
  }
  return contact;
}

void encodeTicket(const Ticket& ticket, MutableBytes out) {
  store(out, 0, ticket.stream);
  std::ranges::copy(ticket.secret, &out[8]);
  encodeContact(ticket.server, out.first(kTicketSize).subspan(kContactOffset));
}

Ticket decodeTicket(Bytes in) {
  Ticket ticket{.stream = load<uint64_t>(in, 0),
                .server = decodeContact(in.first(kTicketSize).subspan(kContactOffset))};
  std::ranges::copy(in.subspan(8, ticket.secret.size()), ticket.secret.begin());
  return ticket;
}

uint64_t Request::sign(const Secret& secret, const Address& dialler, const Address& listener) const {
  return signEnds(secret, static_cast<uint8_t>(kind), number, dialler, listener);
}

uint64_t Request::signAcceptance(const Secret& secret, const Address& dialler,
                                 const Address& listener) const {
  return signEnds(secret, kAcceptance, number, dialler, listener);
}

std::array<std::byte, Request::kSize> encodeRequest(const Request& request) {
  std::array<std::byte, Request::kSize> out{};
  store(out, 0, static_cast<uint8_t>(Mid::kResume));
  store(out, 1, static_cast<uint8_t>(request.kind));
  store(out, 4, request.number);
  store(out, 8, request.process);
  store(out, 16, request.stream);
  store(out, 24, request.signature);
  return out;
}

std::optional<Request> decodeRequest(Bytes in) {
  if (in.size() < Request::kSize || static_cast<Mid>(in[0]) != Mid::kResume) return std::nullopt;
  const auto kind = static_cast<Request::Kind>(in[1]);
  if (kind != Request::Kind::kResume && kind != Request::Kind::kPathLost) return std::nullopt;
  return Request{kind, load<uint32_t>(in, 4), load<uint64_t>(in, 8), load<uint64_t>(in, 16),
                 load<uint64_t>(in, 24)};
}

void encodePosition(const Position& position, const Secret& secret, Role sender, uint32_t path,
                    MutableBytes message) {
  store(message, kHeaderSize, position.received);
  store<uint8_t>(message, kHeaderSize + 8, position.gotDisConn ? 1 : 0);
  store(message, kHeaderSize + kSignedPositionSize, signPosition(message, secret, sender, path));
}

std::optional<Position> decodePosition(Bytes message, const Secret& secret, Role sender, uint32_t path) {
  if (message.size() != Position::kMessageSize || decodeHeader(message).mid != Mid::kResume ||
      load<uint64_t>(message, kHeaderSize + kSignedPositionSize) !=
          signPosition(message, secret, sender, path)) {
    return std::nullopt;
  }
  return Position{load<uint64_t>(message, kHeaderSize), (load<uint8_t>(message, kHeaderSize + 8) & 1) != 0};
}

}  // namespace sdp::resume
