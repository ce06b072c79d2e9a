// Listeners that share a port. The connection manager gives a port to one of them, the owner, which redirects
// requests to the others in turn. Each of those listens on a port of its own, and stays connected to the
// owner by a Unix socket, so that either learns of the other's death. Any of them may be handed a client's
// TCP connection, so the owner also tells them its secret, and forwards each client's offer.
#pragma once

#include <list>

#include "fabric/os/port_credential.h"
#include "fabric/verbs/device.h"

namespace sdp::verbs {

class GroupOwner {
 public:
  GroupOwner(Poller& poller, const Address& local, const PortCredential& credential, const Secret& secret)
      : poller_(poller), local_(local), credential_(credential), secret_(secret) {}

  // Fails with EADDRINUSE if the group has an owner.
  Failure listen();
  // The port of the member whose turn it is, or 0 for the owner's.
  uint16_t nextPort();
  void forward(const ForwardedRequest& request);

 private:
  struct Member {
    Member(GroupOwner& owner, Descriptor socket)
        : socket(std::move(socket)), watch(owner.poller_, [this, &owner] { owner.read(*this); }) {}

    Descriptor socket;
    Watch watch;
    uint16_t port = 0;  // once it has been admitted
  };

  void accept();
  void read(Member& member);

  Poller& poller_;
  Address local_;
  PortCredential credential_;
  const Secret& secret_;
  std::list<Member> members_;  // closed after the name has been given up, which they then race for
  size_t turn_ = 0;
  Descriptor socket_;
  bool paused_ = false;
  Watch watch_{poller_, [this] { accept(); }};
};

class GroupMember {
 public:
  // `onEnd` is told whether the owner had admitted this member, and has since gone.
  GroupMember(Poller& poller, Secret& secret, ListenerEvents& events,
              std::function<void(bool wasAdmitted)> onEnd)
      : secret_(secret), events_(events), onEnd_(std::move(onEnd)), watch_(poller, [this] { read(); }) {}

  Failure join(const Address& local, int credential, uint16_t ownPort);

 private:
  void read();

  Secret& secret_;
  ListenerEvents& events_;
  std::function<void(bool)> onEnd_;
  Descriptor socket_;
  Watch watch_;
  bool admitted_ = false;
};

}  // namespace sdp::verbs
