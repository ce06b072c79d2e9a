// The members of a group of listeners that share a port, in a memory file that they all hold and clients
// read. Each member has a lock on its own entry. The kernel drops that when the member dies, so nobody has to
// tidy up.
#pragma once

#include <memory>
#include <vector>

#include "fabric/failure.h"
#include "fabric/os/descriptor.h"

namespace sdp::shm {

inline constexpr size_t kMaxMembers = 511;

// A member's entry, for as long as this lives.
class Membership {
 public:
  // Without a `roster`, it begins a new one.
  static Opened<Membership> enter(Descriptor roster, uint64_t id);
  ~Membership();

  // For clients. Another member opens it again for writing, which only the same user may.
  int readOnlyRoster() const { return readOnly_.get(); }
  bool hasOthers() const;
  // Counts the group's clients, so that each can begin at another member.
  uint32_t countClient();

 private:
  Membership(Descriptor locked, Descriptor readOnly, size_t index)
      : locked_(std::move(locked)), readOnly_(std::move(readOnly)), index_(index) {}

  Descriptor locked_;
  Descriptor readOnly_;
  size_t index_;
};

// A client's view.
class Roster {
 public:
  struct Member {
    size_t index;
    uint64_t id;
  };

  explicit Roster(Descriptor file);

  // Those that have not left. Some may have died.
  std::vector<Member> members() const;
  // Ask after connecting to its name, which anyone could have taken once it had died.
  bool isAlive(const Member& member) const;

 private:
  Descriptor file_;
};

}  // namespace sdp::shm
