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
    // A request that is no Hello, or any request while this takes no direct dials.
    virtual void onOtherRequest(std::unique_ptr<QueuePair> pair, Bytes /*request*/) {
      pair->reject(Cause::kNoListener);
    }
    virtual void onForwardedRequest(const ForwardedRequest& /*request*/) {}
    virtual bool takesDirectDials() const { return true; }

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
  // From now on each dialler is told to try again. Says whether any connection is still half made.
  bool drain() {
    backlog_ = 0;
    return !halfMade_.empty();
  }
  Listener* listener() const { return listener_.get(); }

 private:
  void onRequest(std::unique_ptr<QueuePair> pair, Bytes request) override;
  void onListenerLost() override { client_.onListenerLost(); }
  void onForwardedRequest(const ForwardedRequest& request) override { client_.onForwardedRequest(request); }
  void onActivity(Connection& connection) override;

  Stack& stack_;
  Settings settings_;
  Tuning tuning_;
  Time acceptTimeout_;
  Client& client_;
  uint32_t backlog_ = 0;
  std::unordered_set<Connection*> halfMade_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace sdp
