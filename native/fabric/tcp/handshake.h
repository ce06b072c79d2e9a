#pragma once

#include <array>

#include "fabric/tcp/frame.h"

namespace sdp::tcp {

// Each end of a new link shows that it has the secret, the server first. Calls give an errno: 0 once the link
// is up, EAGAIN until then, EPIPE at the end of the stream, EPROTO for a wrong byte, or the socket's own.
class Handshake {
 public:
  Handshake(Side side, const Secret& secret, const Address& local, const Address& peer);

  // The server's first step.
  int greet(int socket);
  // Reads nothing beyond the handshake's own bytes.
  int advance(int socket);

 private:
  using Magic = std::array<char, 8>;
  using Proof = std::array<std::byte, 8>;
  static constexpr Magic kMagic{'S', 'D', 'P', '-', 'L', 'N', 'K', '1'};

  struct Greeting {
    Magic magic = kMagic;
    std::array<std::byte, 16> nonce{};
    Proof proof{};
  };

  Proof proofOf(Side prover) const;
  bool proves(Side prover, const Proof& proof) const;
  int receive(int socket, MutableBytes whole);

  const Side side_;
  const Secret secret_;
  const Address client_;
  const Address server_;
  Greeting greeting_;
  Proof answer_{};
  size_t received_ = 0;
};

}  // namespace sdp::tcp
