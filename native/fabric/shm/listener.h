#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "fabric/os/port_credential.h"
#include "fabric/shm/directory.h"
#include "fabric/shm/link.h"
#include "fabric/shm/listener_state.h"
#include "fabric/shm/roster.h"

namespace sdp::shm {

// A listener's Unix sockets, which make a link for each client of an allowed user.
//
// Listeners that share a port form a group. They all hold the sockets that bear the port's name, so that the
// name outlives any of them, and each has sockets of its own, which clients find in the roster.
class UnixListener final : public Listener, private Poller::Watcher {
 public:
  // It adds new links to `links`, and is in `listeners` while it lives.
  UnixListener(Poller& poller, ClientPorts& ports, std::vector<std::shared_ptr<Link>>& links,
               std::vector<UnixListener*>& listeners, ListenOptions options, ListenerEvents& events);
  ~UnixListener() override;

  Failure listen();
  bool hasSiblings() const override { return membership_ && membership_->hasOthers(); }
  bool needsTrim() const;
  void trim();

 private:
  enum class Name : uint8_t { kPort, kMember };

  struct ListeningSocket final : Poller::Watcher {
    ListeningSocket(UnixListener& listener, Descriptor socket, Name name, Origin origin)
        : listener(listener), socket(std::move(socket)), name(name), origin(origin) {}
    void onReadable() override;
    bool turnAwayOne();
    void pause();

    UnixListener& listener;
    Descriptor socket;
    Name name;
    Origin origin;
    bool paused = false;
  };

  // A peer that has connected, and has yet to send its Greeting.
  struct PendingLink final : Poller::Watcher {
    PendingLink(ListeningSocket& via, Descriptor socket, PeerUser user)
        : via(via), socket(std::move(socket)), user(std::move(user)) {}
    void onReadable() override;
    Descriptor takeSocket();

    ListeningSocket& via;
    Descriptor socket;
    PeerUser user;
    uint32_t trims = 0;
  };

  Failure addSocket(Descriptor socket, Name name, Origin origin);
  Failure servePort(Descriptor local, Descriptor inDirectory);
  Failure askToJoin(const std::string& name);
  void onReadable() override;
  Failure enterGroup(Descriptor roster);
  void admit(const Descriptor& socket, const Descriptor& credential);
  void openLink(PendingLink& pending, Descriptor socket, Descriptor memory);
  bool usesDirectory() const;

  Poller& poller_;
  ClientPorts& ports_;
  std::vector<std::shared_ptr<Link>>& links_;
  std::vector<UnixListener*>& listeners_;
  ListenOptions options_;
  ListenerEvents& events_;
  PortCredential credential_;
  std::vector<std::shared_ptr<ListenerState>> states_;
  std::list<ListeningSocket> sockets_;
  std::list<PendingLink> pending_;
  std::optional<AddressLinks> addressLinks_;
  std::unique_ptr<Membership> membership_;
  Descriptor joining_;  // until the group has answered
  Descriptor spare_;    // given up for a moment, to tell a client that there is no other
};

}  // namespace sdp::shm
