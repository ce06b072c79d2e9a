#pragma once

#include <map>
#include <unordered_map>

#include "fabric/shm/link.h"

namespace sdp::shm {

// The shared-memory fabric: all of a process's links. One thread at a time uses it, and it outlives its
// pairs.
//
// It has no addresses. Two processes first meet on a ControlSocket, where one hands the other a ticket and
// expect()s it. The other then dial()s with that ticket.
class Links {
 public:
  struct Request {
    std::unique_ptr<Pair> pair;
    Bytes hello;
    const Descriptor& proof;
    uint32_t uid;  // of the process that made it
  };

  class Acceptor {
   public:
    virtual void onRequest(Request request) = 0;
    // No request will come for its ticket.
    virtual void onRefusal(Cause /*cause*/) {}

   protected:
    ~Acceptor() = default;
  };

  explicit Links(Budget& budget);

  uint64_t processId() const { return processId_; }
  // The descriptors of all the links to `peer`. For every share, all of another user's processes count as one
  // peer.
  uint64_t descriptorsOf(const PeerProcess& peer) const;
  bool hasRoomOnLink(const PeerProcess& peer) const { return linkWithRoom(peer) != nullptr; }
  void closeUnused();

  // If the two have no link with room, it takes `meeting` for a new one. The peer then gets kLink there, and
  // passes that to accept(), which also takes `meeting` if it succeeds.
  Opened<Pair> dial(const PeerProcess& peer, std::unique_ptr<ControlSocket>& meeting, uint64_t ticket,
                    Descriptor proof);
  Failure accept(const PeerProcess& peer, std::unique_ptr<ControlSocket>& meeting,
                 ControlSocket::Received& first);
  // A ticket serves once.
  void expect(uint64_t ticket, Acceptor& acceptor) { tickets_[ticket] = &acceptor; }
  void forget(uint64_t ticket) { tickets_.erase(ticket); }

  // These are as Fabric's. poll() looks only at the links that have been active lately. The others stay
  // armed, so the doorbells must be dispatched whenever they are readable, and not only after a sleep.
  bool poll();
  bool arm();
  Poller& doorbells() { return doorbells_; }
  bool needsTrim() const { return trimWanted_; }
  void trim();

  // For its links.
  Budget& budget() { return budget_; }
  ControlPacket& packet() { return *packet_; }
  bool mayOpenStream(const PeerProcess& peer, uint64_t sizeOfNewLink = 0) const;
  bool mayGrow(const PeerProcess& peer, uint64_t size) const;
  void onActive(Link& link);
  void onRequest(uint64_t ticket, Request request);
  void onRefusal(uint64_t ticket, Cause cause);
  void onClosed() { anyClosed_ = true; }
  void requestTrim() { trimWanted_ = true; }

 private:
  void add(const std::shared_ptr<Link>& link);
  Link* linkWithRoom(const PeerProcess& peer) const;
  Layout layoutOfNextLink(const PeerProcess& peer) const;
  uint64_t sumOver(const PeerProcess& peer, uint64_t (*measure)(Link&)) const;
  void dropClosed();
  void dropQuiet();

  Budget& budget_;
  Poller doorbells_;
  uint64_t processId_;
  std::multimap<PeerProcess, std::shared_ptr<Link>> links_;
  std::vector<Link*> polled_;
  std::unique_ptr<ControlPacket> packet_{new ControlPacket};  // left untouched until it is needed
  std::unordered_map<uint64_t, Acceptor*> tickets_;
  bool anyClosed_ = false;
  bool trimWanted_ = false;
};

}  // namespace sdp::shm
