#pragma once

#include "socket/meeting.h"

namespace sdp::sockets {

// Takes up the offer that the other end of a connection has made.
class Claim final : public Meeting, private shm::Links::Acceptor {
 public:
  Claim(Stack& stack, Process& process, Holder& holder, const Counterpart& counterpart)
      : Meeting(stack, process, holder), counterpart_(counterpart) {}

  // Gives kClientUsedTcp if nobody who may hold that end offers under `name`. Cancel it if this fails.
  Failure start(const std::string& name);
  void cancel() override;

 private:
  void run(Time now) override;
  void onAnswer(shm::ControlSocket::Received& received);
  void onRequest(shm::Links::Request request) override;
  void onRefusal(Cause cause) override;
  void fail(const Failure& failure);

  Counterpart counterpart_;
  PeerUser user_;
  std::unique_ptr<shm::ControlSocket> offerer_;  // until it has answered
  uint64_t ticket_ = 0;
  Time expiresAt_ = kNever;
};

}  // namespace sdp::sockets
