#pragma once

#include <deque>

#include "sdp/acceptor.h"
#include "socket/profile.h"
#include "socket/rdma/registry.h"

namespace sdp::sockets {

// A server's listener on RDMA, which has its TCP port's number. It takes clients' offers, and with
// `directDial` also connections.
class RdmaPort final : public Task, private Acceptor::Client, private Connection::Owner {
 public:
  // `onConnection` is called, with the lock held, for each direct connection that accept() can give.
  RdmaPort(Stack& stack, RdmaRegistry& registry, std::shared_ptr<const Profile> profile,
           ListenOptions options, std::function<void()> onConnection)
      : Task(stack),
        registry_(registry),
        profile_(std::move(profile)),
        options_(std::move(options)),
        onConnection_(std::move(onConnection)) {}

  // Listens, if it doesn't yet and has not just tried. A device may appear at any time, or a squatter leave.
  // Gives why it is not listening.
  Failure open();
  bool reachable() const {
    return acceptor_ && acceptor_->listener() != nullptr && acceptor_->listener()->reachable();
  }
  // The one from which its keys come, while it listens.
  Secret secret() const { return acceptor_->listener()->secret(); }

  // The caller gives it an owner.
  Connection* accept();
  // Takes no more direct dials, and says whether any that it has answered have yet to be accepted.
  bool drain() { return (acceptor_ && acceptor_->drain()) || !accepted_.empty(); }
  void close();

 private:
  void run(Time now) override;
  void onAccepted(Connection& connection) override;
  void onListenerLost() override;
  size_t unclaimed() const override { return accepted_.size(); }
  void onOtherRequest(std::unique_ptr<QueuePair> pair, Bytes bytes) override;
  void onForwardedRequest(const ForwardedRequest& forwarded) override;
  bool takesDirectDials() const override { return profile_->directDial; }
  void onActivity(Connection&) override {}

  RdmaRegistry& registry_;
  std::shared_ptr<const Profile> profile_;
  ListenOptions options_;
  std::function<void()> onConnection_;
  std::optional<Acceptor> acceptor_;
  std::deque<Connection*> accepted_;
  Failure failure_;
  Time retryAt_{};
  Time retryDelay_{};
  bool lost_ = false;
};

}  // namespace sdp::sockets
