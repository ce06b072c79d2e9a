// What two ends say in order to meet again, as bytes. docs/internals/wire.md has the layouts.
#pragma once

#include <optional>
#include <vector>

#include "sdp/wire.h"

namespace sdp::resume {

// The part that an end had in the first handshake.
enum class Role : uint8_t { kClient, kServer };

// Where a process listens for streams that resume. Version 0.2.0 offered a TCP link in bytes 10 and 11. They
// are sent as zeros, which declines that, and are never read.
struct Contact {
  using Host = decltype(Address::ip);  // of the stream's own family

  static constexpr size_t kMaxHosts = 6;
  static constexpr size_t kFixedSize = 12;

  uint64_t process = 0;
  uint16_t port = 0;
  std::vector<Host> hosts{};

  size_t size() const { return kFixedSize + hosts.size() * sizeof(Host); }
};

// With the listener's addresses of the same family as `own`, other than that.
Contact contactOf(const Listener& listener, uint64_t id, const Address& own);
// Both need kFixedSize bytes, and have as many hosts as fit.
void encodeContact(const Contact& contact, MutableBytes out);
Contact decodeContact(Bytes in);

// What the server's HelloAck gives a client for one stream.
struct Ticket {
  uint64_t stream = 0;
  Secret secret{};
  Contact server{};
};

inline constexpr size_t kTicketSize = 24 + Contact::kFixedSize + Contact::kMaxHosts * sizeof(Contact::Host);
// Both need kTicketSize bytes.
void encodeTicket(const Ticket& ticket, MutableBytes out);
Ticket decodeTicket(Bytes in);

// The private data of a connection request to such a listener.
struct Request {
  enum class Kind : uint8_t {
    kResume = 1,    // the client offers a new path, whose number is higher than any before
    kPathLost = 2,  // the server has lost the path with this number, and asks the client for another
  };
  static constexpr size_t kSize = 32;

  Kind kind{};
  uint32_t number = 0;
  uint64_t process = 0;
  uint64_t stream = 0;
  uint64_t signature = 0;

  Role addressee() const { return kind == Kind::kPathLost ? Role::kClient : Role::kServer; }
  // These cover both ends' addresses, so they are of no use to a host that was dialled by mistake.
  uint64_t sign(const Secret& secret, const Address& dialler, const Address& listener) const;
  uint64_t signAcceptance(const Secret& secret, const Address& dialler, const Address& listener) const;
};

std::array<std::byte, Request::kSize> encodeRequest(const Request& request);
std::optional<Request> decodeRequest(Bytes in);

// How much of the stream one end has: the body of the first message each way on a new path.
struct Position {
  static constexpr uint32_t kMessageSize = kHeaderSize + 17;

  uint64_t received = 0;
  bool gotDisConn = false;
};

// Needs kMessageSize bytes, and leaves the header alone.
void encodePosition(const Position& position, const Secret& secret, Role sender, uint32_t path,
                    MutableBytes message);
// Nothing unless it is such a message, signed by `sender` for that path.
std::optional<Position> decodePosition(Bytes message, const Secret& secret, Role sender, uint32_t path);

}  // namespace sdp::resume
