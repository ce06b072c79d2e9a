// Anyone can take the RDMA port that has a TCP port's number. So a listener hands each client a key over TCP,
// and signs its answers on RDMA with it. docs/wire.md has the exchange.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "fabric/address.h"

namespace sdp {

using Secret = std::array<std::byte, 16>;

// SipHash-2-4, by Aumasson and Bernstein.
uint64_t sipHash(const Secret& secret, std::span<const std::byte> message);

// One client's key, laid out as it is sent.
struct PortKey {
  using Id = std::array<std::byte, 8>;

  // A listener remembers no keys: the id in a request is enough to make one again.
  static PortKey derive(const Secret& listeners, const Id& id);
  // Covers both ends' addresses, so that an answer is of no use to whoever relays it.
  uint64_t sign(const Address& client, const Address& server) const;

  Id id{};
  Secret secret{};
};

enum class Screening : uint8_t { kForProgram, kUndecided, kAnswered };

// A listener's part.
class PortProver {
 public:
  // A client is about to ask for a key from this TCP address.
  virtual void expect(const Address& client) = 0;
  // Sends a key if that is what an accepted TCP socket has come for. If undecided, ask again soon.
  virtual Screening screen(int socket) = 0;
  virtual PortKey keyOf(const PortKey::Id& id) = 0;

 protected:
  ~PortProver() = default;
};

}  // namespace sdp
