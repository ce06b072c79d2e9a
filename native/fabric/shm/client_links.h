#pragma once

#include <unordered_map>
#include <unordered_set>

#include "fabric/shm/link.h"
#include "fabric/shm/roster.h"

namespace sdp::shm {

// Finds or opens the link for a client's next connection. Where listeners share a port, they take turns.
class ClientLinks {
 public:
  // It adds new links to `links`.
  ClientLinks(Poller& poller, std::vector<std::shared_ptr<Link>>& links) : poller_(poller), links_(links) {}

  // To the first of `names` that a listener of an allowed user has.
  Failure linkTo(std::span<const std::string> names, const std::vector<uint32_t>& allowUsers,
                 std::shared_ptr<Link>& link);
  // Call when links have been destroyed.
  void forgetClosed();

  bool needsTrim() const { return !groups_.empty(); }
  void trim();

 private:
  struct Group {
    Roster roster;
    uint32_t turn;
    std::string directory;  // where the members' sockets are, unless they are abstract
    std::unordered_set<uint64_t> unreachable{};
    uint32_t idleTrims = 0;
  };

  std::shared_ptr<Link> find(const std::string& name) const;
  Failure connect(const std::string& name, const std::vector<uint32_t>& allowUsers, Descriptor& socket,
                  PeerUser& user);
  Failure open(const std::string& name, Descriptor socket, PeerUser user, std::shared_ptr<Link>& link);
  Failure linkToMember(Group& group, const std::vector<uint32_t>& allowUsers, std::shared_ptr<Link>& link);
  Failure openToMember(Group& group, const Roster::Member& member, const std::vector<uint32_t>& allowUsers,
                       std::shared_ptr<Link>& link);
  Failure readNotice(const std::string& name, const Descriptor& socket);

  Poller& poller_;
  std::vector<std::shared_ptr<Link>>& links_;
  std::unordered_map<std::string, std::weak_ptr<Link>> linkByName_;
  std::unordered_map<std::string, Group> groups_;  // by the port's name
  Descriptor unconnected_;  // kept after a miss, so that looking for a listener that isn't there stays cheap
};

}  // namespace sdp::shm
