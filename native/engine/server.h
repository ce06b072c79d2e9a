#pragma once

#include <deque>
#include <optional>

#include "engine/stream.h"
#include "sdp/acceptor.h"

namespace sdp::engine {

// A listening socket on one fabric, with the accept queue that a kernel would keep for it.
class Server final : public Socket, private Acceptor::Client {
 public:
  Server(SocketTable& table, uint32_t id) : Socket(table, id) {}

  Failure listen(Stack& stack, Fabric& fabric, const ListenOptions& options, const Settings& settings,
                 Time acceptTimeout);
  // Resets the connections that the program has not been told of.
  void close(Close how) override;
  // Where the port is shared, its other listeners would have taken those connections. So this stops
  // listening, and says whether any are still to be reported, which kEnd then follows. Elsewhere it does
  // nothing.
  bool drain();
  void setBacklog(uint32_t backlog);
  PortProver* prover() const { return acceptor_ ? acceptor_->prover() : nullptr; }
  bool reachable() const { return acceptor_ && acceptor_->reachable(); }

 private:
  enum class State : uint8_t { kListening, kDraining, kEnded };

  void onAccepted(Connection& connection) override;
  void onListenerLost() override;
  size_t unclaimed() const override { return acceptQueue_.size(); }
  bool programAway() const override { return table_.programAway(); }
  void onRequestHeld() override { schedule(); }
  void onHandshakeFailed() override { schedule(); }
  std::optional<Event> nextEvent() override;
  bool keepsProcessAlive() const override { return referenced() && acceptor_; }

  std::optional<Acceptor> acceptor_;
  std::deque<Stream*> acceptQueue_;
  State state_ = State::kListening;
  bool shared_ = false;
};

}  // namespace sdp::engine
