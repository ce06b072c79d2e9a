// Picks out the TCP connections that come for a listener's key, and answers them.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include <chrono>
#include <map>

#include "fabric/port_proof.h"
#include "fabric/verbs/device.h"

namespace sdp::verbs {

class KeyIssuer {
 public:
  // `credential` is as in ListenOptions.
  KeyIssuer(Poller& poller, int credential) : credential_(credential), poller_(poller) {}

  // Listeners that share a port all take their owner's.
  const Secret& secret() const { return secret_; }
  void setSecret(const Secret& secret) { secret_ = secret; }

  void expect(const Address& client);
  Screening screen(int socket);

 private:
  using Clock = std::chrono::steady_clock;

  static Secret newSecret();
  bool isExpected(const std::optional<Address>& client) const;
  void issue(int socket, const Address& client);

  void listenBriefly();
  void acceptBriefly();
  void stopListening();

  const int credential_;
  Poller& poller_;
  Secret secret_ = newSecret();
  std::map<Address, Clock::time_point> expectedUntil_;

  // Only for a server that holds its TCP port without listening there, and only while a client is expected.
  Descriptor listener_;
  Descriptor timer_;
  Watch accepts_{poller_, [this] { acceptBriefly(); }};
  Watch expiry_{poller_, [this] { stopListening(); }};
};

}  // namespace sdp::verbs
#endif
