#pragma once

#include <unordered_set>

#include "sdp/connection.h"

namespace sdp {

// Listens on one fabric, and hands over each connection once its client has committed to it.
// Destroying it resets those that are half made.
class Acceptor final : private ListenerEvents, private Connection::Owner {
 public:
  class Client {
   public:
    // The client calls setOwner() or close() on it, and may destroy the acceptor.
    virtual void onAccepted(Connection& connection) = 0;
    virtual void onListenerLost() {}
    // How many of those its program has yet to see. They count against the backlog.
    virtual size_t unclaimed() const { return 0; }
    // While it is, a listener that shares its port holds requests back, and leaves them to the others if that
    // lasts.
    virtual bool programAway() const { return false; }
    // The client calls onProgramBack() once the program takes its events again.
    virtual void onRequestHeld() {}
    virtual void onHandshakeFailed() {}

   protected:
    ~Client() = default;
  };

  Acceptor(Stack& stack, const Settings& settings, Time acceptTimeout, Client& client)
      : stack_(stack), settings_(settings), acceptTimeout_(acceptTimeout), client_(client) {}
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

  // options.backlog bounds the half-made and unclaimed connections; a request beyond it is told to try again.
  Failure listen(Fabric& fabric, const ListenOptions& options);
  void setBacklog(uint32_t backlog) { backlog_ = backlog; }
  bool hasSiblings() const { return listener_ && listener_->hasSiblings(); }
  PortProver* prover() const { return listener_ ? listener_->prover() : nullptr; }
  bool reachable() const { return listener_ && listener_->reachable(); }
  void onProgramBack();
  // Takes no more requests, but lets the half-made connections finish.
  void stopListening();
  bool hasHalfMade() const { return !halfMade_.empty(); }

 private:
  class HeldRequests;

  void answer(std::unique_ptr<QueuePair> pair, const Hello& hello);
  void onRequest(std::unique_ptr<QueuePair> pair, Bytes request) override;
  void onListenerLost() override { client_.onListenerLost(); }
  void onActivity(Connection& connection) override;
  void amendHello(const Connection& connection, Hello& own) override;

  Stack& stack_;
  Settings settings_;
  Tuning tuning_;
  Time acceptTimeout_;
  Client& client_;
  uint32_t backlog_ = 0;
  std::unordered_set<Connection*> halfMade_;
  std::optional<PortKey> signWith_;  // for the request that is being answered
  HeldRequests* held_ = nullptr;     // during one absence of the program
  std::unique_ptr<Listener> listener_;
};

}  // namespace sdp
