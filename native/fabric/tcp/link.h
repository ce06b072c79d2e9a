#pragma once

#include <optional>

#include "fabric/standby.h"
#include "fabric/tcp/abandoned_reservations.h"
#include "fabric/tcp/handshake.h"
#include "fabric/tcp/multiplexer.h"

namespace sdp::tcp {

// The life of one TCP connection: its making, its handshake and its end.
class Link final : public StandbyLink, Job {
 public:
  struct Parameters {
    Side side;
    Address local;
    Address peer;
    Secret secret;
  };

  // A client brings its bound socket. A server calls expect().
  Link(FabricState& fabric, AbandonedReservations& abandoned, const Parameters& parameters,
       StandbyEvents& events, Descriptor socket = {});
  ~Link() override;

  Failure expect();

  State state() const override { return state_; }
  Address localAddress() const override { return parameters_.local; }
  Address peerAddress() const override { return parameters_.peer; }
  void connect() override;

 private:
  void run() override;
  void onHandedOver(Descriptor socket);
  // Gives 0 or an errno.
  int beginConnecting();
  void onHandshakeStep(int error);
  void end(int error);
  void closeSocket(bool reset);

  FabricState& fabric_;
  AbandonedReservations& abandoned_;
  const Parameters parameters_;
  StandbyEvents& events_;
  State state_ = State::kReserved;
  State announced_ = State::kReserved;
  std::unique_ptr<HandOverListener> handOverListener_;
  Descriptor socket_;
  Handshake handshake_;
  std::optional<Multiplexer> multiplexer_;
};

}  // namespace sdp::tcp
