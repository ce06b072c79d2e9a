#pragma once

#include "socket/meeting.h"
#include "socket/names.h"

namespace sdp::sockets {

// Waits under a name for the holder of the connection's other end. Anyone may connect there, so a visitor
// that can't be that holder is dropped, and the offer stands.
class Offer final : public Meeting {
 public:
  struct Terms {
    std::string name;
    Time lifetime{};
    // Where the connection goes, and how soon an answer counts as prompt. See Process::isUnresponsive().
    std::string destination{};
    Time promptWithin = kNever;
    // The program waits for the join without the socket, so it can't see for itself that the server has died.
    bool endsAtReset = false;
  };

  Offer(Stack& stack, Process& process, Holder& holder, Terms terms)
      : Meeting(stack, process, holder), terms_(std::move(terms)) {}

  // Cancel it if this fails.
  Failure start();
  void cancel() override;

 private:
  using Visitor = std::unique_ptr<shm::ControlSocket>;

  void run(Time now) override;
  void admitVisitors();
  void consider(Visitor& visitor, const shm::ControlSocket::Received& received);
  void fail(const Failure& failure);

  Terms terms_;
  HeldName name_;
  std::vector<Visitor> visitors_;
  Time madeAt_{};
};

}  // namespace sdp::sockets
