// What the two ends of a stream between hosts say besides SDP, as bytes. docs/internals/wire.md has the
// layouts.
#pragma once

#include "sdp/hello.h"

namespace sdp::framed {

// Once a direction of the TCP connection is framed, each piece of it begins with one of these.
struct Frame {
  static constexpr size_t kSize = 16;

  enum class Type : uint8_t {
    kData = 1,   // bytes of the stream, from `offset` on
    kWelcome,    // a Welcome
    kKeepAlive,  // nothing
    kStop,       // the sender has written `offset` bytes, and is returning to plain TCP
    kHandBack,   // the sender's unread bytes, which end at `offset`, or none if it keeps them
    kPlain,      // the last frame: the bytes that were handed back follow, and then the rest of the stream.
                 // Its `offset` is 1 if the sender asked for this, and keeps its socket.
  };

  Type type{};
  uint32_t length = 0;  // of what follows
  uint64_t offset = 0;
};

std::array<std::byte, Frame::kSize> encodeFrame(const Frame& frame);
Frame decodeFrame(Bytes in);

// The first frame each way. It comes through the TCP connection, so it is known to be from the peer.
struct Welcome {
  static constexpr size_t kFixedSize = 24 + resume::Contact::kFixedSize;

  Secret secret{};         // the claiming end chooses it
  uint64_t firstPath = 0;  // Path::digest()
  resume::Contact contact{};
};

std::vector<std::byte> encodeWelcome(const Welcome& welcome);
std::optional<Welcome> decodeWelcome(Bytes in);

enum class Refusal : uint8_t { kOther, kMemoryLimit, kLockedMemory };

// The private data of a connection request on RDMA.
struct Request {
  static constexpr size_t kSize = 36;

  enum class Kind : uint8_t {
    kOffer = 1,  // to a server's own port, and always rejected: "dial me about this TCP connection"
    kClaim,      // "I hold the other end of that connection; prove yours by sending `token` on it"
    kPath,       // a new path for a stream that has joined
    kRefusal,  // in place of a claim, and always rejected: "I can't use RDMA", with a Refusal as its `token`
  };

  Kind kind{};
  std::byte token{};
  uint16_t ownPort = 0;  // these two are the TCP connection's
  uint16_t peerPort = 0;
  uint16_t contactPort = 0;  // where an offer's sender listens
  uint32_t number = 0;       // higher than that of any earlier kPath from that end
  uint64_t id = 0;           // of the key, or of the stream
  uint64_t signature = 0;
  Hello hello{};

  // It covers both ends' RDMA addresses, so it is of no use to whoever overhears or relays it.
  uint64_t sign(const Secret& secret, const Address& dialler, const Address& listener, bool isAnswer) const;
};

std::vector<std::byte> encodeRequest(const Request& request);
std::optional<Request> decodeRequest(Bytes in);

}  // namespace sdp::framed
