#include "fabric/tcp/link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>
#include <climits>

#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"

namespace sdp::tcp {
namespace {

void setLinkOptions(int socket) {
  setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // A control frame can't overtake what the kernel holds.
  setOption(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 128 << 10);
  // Keeps firewalls from forgetting an idle link, and rides out 15 minutes without an answer.
  setOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  setOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  setOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 30);
  setOption(socket, IPPROTO_TCP, TCP_KEEPCNT, 30);
}

StandbyLink::State stateAfter(int error, bool wasUp) {
  using enum StandbyLink::State;
  switch (error) {
    // Also what a write gets once the peer has closed.
    case EPIPE: return wasUp ? kEnded : kRefused;
    case ECONNREFUSED: return wasUp ? kLost : kRefused;
    case ECONNRESET:
    case ECONNABORTED:
    case EPROTO:
    case ENOBUFS:
    case ENOMEM:
    case EMFILE: return wasUp ? kReset : kRefused;
    // A kernel that gives up reports ETIMEDOUT, or whatever ICMP last told it.
    default: return kLost;
  }
}

}  // namespace

Link::Link(FabricState& fabric, AbandonedReservations& abandoned, const Parameters& parameters,
           StandbyEvents& events, Descriptor socket)
    : Job(fabric.scheduler),
      fabric_(fabric),
      abandoned_(abandoned),
      parameters_(parameters),
      events_(events),
      socket_(std::move(socket)),
      handshake_(parameters.side, parameters.secret, parameters.local, parameters.peer) {}

Link::~Link() {
  multiplexer_.reset();
  if (handOverListener_ && !handOverListener_->isOver()) abandoned_.keep(std::move(handOverListener_));
  if (socket_ && state_ == State::kReserved) abandoned_.keep(std::move(socket_));
  closeSocket(false);
}

Failure Link::expect() {
  std::string name = handOverName(parameters_.local, parameters_.peer);
  abandoned_.drop(name);
  handOverListener_ = std::make_unique<HandOverListener>(
      fabric_.scheduler, std::move(name), [this](Descriptor socket) { onHandedOver(std::move(socket)); });
  return handOverListener_->start();
}

void Link::onHandedOver(Descriptor socket) {
  socket_ = std::move(socket);
  const int error = socket_ ? beginConnecting() : EMFILE;
  onHandshakeStep(error != 0 ? error : handshake_.greet(socket_.get()));
  wake();
}

void Link::connect() {
  if (parameters_.side != Side::kClient || state_ != State::kReserved) return;
  const bool started = connectTo(socket_.get(), parameters_.peer) || errno == EINPROGRESS;
  if (const int error = started ? beginConnecting() : errno) end(error);
  wake();
}

int Link::beginConnecting() {
  state_ = State::kConnecting;
  setLinkOptions(socket_.get());
  return watch(socket_.get()) ? 0 : ENOMEM;
}

void Link::run() {
  if (state_ == State::kConnecting) {
    onHandshakeStep(handshake_.advance(socket_.get()));
  } else if (state_ == State::kUp) {
    if (const int error = multiplexer_->serve()) end(error);
  }
  if (std::exchange(announced_, state_) != state_) events_.onLinkChanged();
}

void Link::onHandshakeStep(int error) {
  if (error == EAGAIN) return;
  if (error != 0) return end(error);
  state_ = State::kUp;
  multiplexer_.emplace(fabric_, static_cast<Job&>(*this), socket_.get(), parameters_.side, parameters_.local,
                       parameters_.peer);
}

void Link::end(int error) {
  state_ = stateAfter(error, state_ == State::kUp);
  if (multiplexer_) multiplexer_->closePairs(state_ == State::kLost ? ETIMEDOUT : ECONNRESET);
  multiplexer_.reset();
  closeSocket(state_ == State::kReset);
}

void Link::closeSocket(bool reset) {
  stopWatching();
  const Descriptor socket = std::move(socket_);
  if (!socket) return;
  if (reset) {
    setOption(socket.get(), SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
    return;
  }
  // Another process may still have a copy. Input that is left unread would turn the close into a reset.
  shutdown(socket.get(), SHUT_WR);
  recv(socket.get(), nullptr, INT_MAX, MSG_TRUNC | MSG_DONTWAIT);
}

}  // namespace sdp::tcp
