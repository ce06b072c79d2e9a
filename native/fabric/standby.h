// A fabric for streams whose own has failed. Its queue pairs share links: TCP connections to a server's own
// port, made while all is well, one for each pair of threads that have streams. docs/resume.md says why.
#pragma once

#include "fabric/fabric.h"

namespace sdp {

class StandbyEvents {
 public:
  // StandbyLink::state() has changed. Its queue pairs' onClosed, if it has ended, may come before or after.
  virtual void onLinkChanged() = 0;

 protected:
  ~StandbyEvents() = default;
};

// Destroying it ends the connection in good order, and its queue pairs then get onClosed.
class StandbyLink {
 public:
  // It never goes back to an earlier one, and the last four are final.
  enum class State : uint8_t {
    kReserved,    // the client has its port, or the server expects it
    kConnecting,  // until each end has shown the other that it has the secret
    kUp,
    kRefused,  // it never came up: nothing listened, or something that lacks the secret
    kLost,     // the kernel gave up on the network, before or after it came up
    kReset,    // by the peer's host or something on the way, or for a breach of the protocol
    kEnded,    // the peer has closed it, or died
  };

  virtual ~StandbyLink() = default;

  virtual State state() const = 0;
  // Those of its queue pairs too. Fabric::dial() finds the link by them, from either end, while it is up.
  virtual Address localAddress() const = 0;
  virtual Address peerAddress() const = 0;
  // The client's, once, when the server expects it. No byte is sent until the server has shown the secret.
  virtual void connect() = 0;
};

// Fabric::listenForResume() gets the requests of all links. Fabric::listen() fails.
class StandbyFabric : public Fabric {
 public:
  // The client's end. Takes a free port at the address `local`.
  virtual Opened<StandbyLink> reserve(const Address& local, const Address& server, const Secret& secret,
                                      StandbyEvents& events) = 0;
  // The server's end. The connection may be accepted by any process or thread that listens on `local`.
  virtual Opened<StandbyLink> expect(const Address& local, const Address& client, const Secret& secret,
                                     StandbyEvents& events) = 0;
  // Whether a socket that a server has just accepted is one that this or another fabric of the same user
  // expects, or lately did. If so, that fabric now has a copy of it: close it, and don't tell the program.
  virtual bool claim(int socket) = 0;
};

}  // namespace sdp
