#pragma once

#include <sys/socket.h>

#include "fabric/os/descriptor.h"
#include "fabric/os/peer_socket.h"
#include "sdp/dialer.h"
#include "sdp/framed/tcp.h"
#include "sdp/join/diversion.h"

namespace sdp::sockets {

// A socket that is always writable, never readable, and reaches nobody. Empty, with errno set, on failure.
Descriptor openPlaceholder();

// A stream that SDP's direct dial has made, with no TCP connection. The program's descriptor is a
// placeholder, so this answers for the kernel too: it has the addresses, the close, and a queue for what SDP
// has no room for.
class DirectStream final : public join::Diversion, private Dialer::Client, private Connection::Owner {
 public:
  // `placeholder` is asked only for its options.
  DirectStream(Fabric& fabric, framed::TcpSocket& placeholder, Diversion::Owner& owner, bool mapsIpv4)
      : fabric_(fabric), placeholder_(placeholder), owner_(owner), mapsIpv4_(mapsIpv4) {}
  ~DirectStream() override { release(); }

  // One of these comes first. The first gives a failure that is known at once, and keeps `tcp` until it has
  // connected.
  Failure dial(Stack& stack, const Dialer::Plan& plan, Descriptor tcp);
  void adopt(Connection& connection) { onConnected(connection); }

  const Descriptor& tcpSocket() const { return tcp_; }
  const Address& destination() const { return destination_; }
  // As getsockname(2) or getpeername(2).
  int name(bool ofPeer, sockaddr* address, socklen_t* size) const;
  // It takes TCP's keep-alive options, and ignores the rest of TCP's and IP's. True for one of the
  // placeholder's.
  bool onSetOption(int level, int name, Bytes value);

  State state() const override;
  Status status() const override;
  Report report() const override;

  int64_t read(MutableBytes out) override;
  int64_t write(Gather& bytes) override;
  int shutDown() override;
  Readiness readiness() override;
  size_t divertedUnread() const override { return connection_ != nullptr ? connection_->unread() : 0; }
  void lend(Bytes bytes) override { lent_ = bytes; }

  // The connection goes on sending by itself.
  void close() override { release(); }
  bool mustLinger() const override { return false; }
  void onExit() override { release(); }

  // It has no connection to return to, and its owner never asks.
  void leave() override {}
  bool allInKernel() const override { return false; }
  bool peerClosed() const override { return false; }
  Rejoin rejoin() const override { return Rejoin::kImpossible; }

  Time run(Time now) override;
  bool watchesKernel() const override { return false; }

 private:
  void onConnected(Connection& connection) override;
  void onDialFailed(const Failure& failure) override;
  void onActivity(Connection& connection) override;
  bool readsSoon() const override { return !paused_; }
  int64_t writePiece(Bytes piece);
  void release();
  void applyKeepAlive();

  Fabric& fabric_;
  framed::TcpSocket& placeholder_;
  Diversion::Owner& owner_;
  Dialer* dialer_ = nullptr;
  Connection* connection_ = nullptr;
  Failure dialFailure_;
  Bytes lent_;
  Timeout unreadFor_;
  Descriptor tcp_;
  Address destination_;
  Time keepAliveIdle_ = std::chrono::hours(2);  // the kernel's default
  uint32_t changes_ = 0;                        // its resizes and moves, as last seen
  bool mapsIpv4_;
  bool keepsAlive_ = false;
  bool paused_ = false;
};

}  // namespace sdp::sockets
