#pragma once

#include "fabric/standby.h"
#include "sdp/resume/messages.h"
#include "sdp/stack.h"
#include "sdp/timeout.h"

namespace sdp::resume {

// Keeps a session's standby link. The client reserves a port and names it in a Contact, the server answers
// with a Contact once it expects that port, and then the client connects.
class Standby final : private StandbyEvents {
 public:
  // With a null `fabric` there is never a link. `owner` is woken when run() has something to do.
  Standby(Task& owner, StandbyFabric* fabric, Role role, const Address& local, const Address& peer,
          const Secret& secret)
      : owner_(owner), fabric_(fabric), role_(role), local_(local), peer_(peer), secret_(secret) {}

  bool up() const { return link_ && link_->state() == StandbyLink::State::kUp; }
  // While it is up.
  Fabric& fabric() const { return *fabric_; }
  DialOptions route() const { return {.peer = link_->peerAddress(), .local = link_->localAddress()}; }

  // A new stream shows that the server still listens.
  void onNewStream();
  // For this end's Contact, or 0.
  uint16_t portToName() const;
  void onPortNamed(uint16_t port);
  // Says whether a Contact is due.
  bool run(Time now);
  Time deadline() const { return wait_.deadline(); }

  // Whether a link that had been up was closed in good order, or reset, no earlier than `time`.
  bool endedSince(Time time) const { return endedAt_ >= time; }
  bool resetSince(Time time) const { return resetAt_ >= time; }

 private:
  bool waiting() const { return link_ && link_->state() == StandbyLink::State::kReserved; }
  void onLinkChanged() override { owner_.wake(); }
  void reserve();
  void clearAway(Time now);
  bool runClient(Time now);
  bool runServer(Time now);

  Task& owner_;
  StandbyFabric* const fabric_;
  const Role role_;
  const Address local_;
  const Address peer_;
  const Secret secret_;
  std::unique_ptr<StandbyLink> link_;
  Timeout wait_;  // before the client names its port again, or makes another link, or the server stops
                  // expecting it
  Time nextExpectationAt_ = Time::min();
  Time backoff_ = std::chrono::seconds(1);
  Time endedAt_ = Time::min();
  Time resetAt_ = Time::min();
  uint32_t remindersLeft_ = 0;
  uint16_t namedPort_ = 0;
  bool renews_ = false;  // without waiting for a new stream
};

}  // namespace sdp::resume
