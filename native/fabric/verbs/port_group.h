// Listeners that share a port. The connection manager gives a port to one of them, the owner, which redirects
// requests to the others in turn. Each of those listens on a port of its own, and stays connected to the
// owner by a Unix socket, so that either learns of the other's death. Any of them may be handed the TCP
// connection that asks for a key, so the owner also tells them its secret, and whom to expect.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include <list>

#include "fabric/os/port_credential.h"
#include "fabric/verbs/key_issuer.h"

namespace sdp::verbs {

class GroupOwner {
 public:
  GroupOwner(Poller& poller, const Address& local, const PortCredential& credential, const KeyIssuer& issuer)
      : poller_(poller), local_(local), credential_(credential), issuer_(issuer) {}

  // Fails with EADDRINUSE if the group has an owner.
  Failure listen();
  bool hasMembers() const;
  // The port of the member whose turn it is, or 0 for the owner's.
  uint16_t nextPort();
  void announce(const Address& client);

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
  const KeyIssuer& issuer_;
  std::list<Member> members_;  // closed after the name has been given up, which they then race for
  size_t turn_ = 0;
  Descriptor socket_;
  bool paused_ = false;
  Watch watch_{poller_, [this] { accept(); }};
};

class GroupMember {
 public:
  // `onEnd` is told whether the owner had admitted this member, and has since gone.
  GroupMember(Poller& poller, KeyIssuer& issuer, std::function<void(bool wasAdmitted)> onEnd)
      : issuer_(issuer), onEnd_(std::move(onEnd)), watch_(poller, [this] { read(); }) {}

  Failure join(const Address& local, int credential, uint16_t ownPort);
  // Takes in what the owner has sent, which its clients may have overtaken. False if the owner has gone.
  bool catchUp();

 private:
  void read();

  KeyIssuer& issuer_;
  std::function<void(bool)> onEnd_;
  Descriptor socket_;
  Watch watch_;
  bool admitted_ = false;
};

}  // namespace sdp::verbs
#endif
