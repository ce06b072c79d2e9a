// How a client finds a listener, and what they say on the Unix socket before it carries only doorbells.
// docs/shared-memory.md lists the names and messages.
#pragma once

#include <string>

#include "fabric/os/unix_socket.h"

namespace sdp::shm {

std::string listenerName(const ListenOptions& options);
// The names of the listeners that would cover `destination`, the most specific first.
std::vector<std::string> namesCovering(const Address& destination);
// Of the listener that stands beside the socket file at `path`. Empty, with errno set, if that is none.
std::string nameForPath(const std::string& path);
std::string nameInDirectory(const std::string& directory, const Address& address);
// Of one member of a group: abstract, unless there is a `directory`.
std::string memberName(const std::string& directory, uint64_t id);

Failure sendGreeting(const Descriptor& socket, int memory);
Failure sendJoin(const Descriptor& socket, int credential);

enum class GreetingStatus : uint8_t {
  kPending,
  kInvalid,
  kNoDescriptors,   // this process had no room for the one that came
  kReleasedClient,  // it has sent the link's memory, and knows nothing of notices
  kClient,
  kJoin,  // another listener, which has sent its credential
};
GreetingStatus receiveGreeting(const Descriptor& socket, Descriptor& passed);

// A listener's answer, where it makes no link. It then closes the socket.
struct Notice {
  enum class Kind : uint32_t {
    kNone,           // a doorbell, or nothing yet
    kGroup,          // to a client, with the roster: dial the members, from number `value` on
    kAdmitted,       // to a listener, with the roster and the group's listening sockets
    kNoDescriptors,  // the listener has run out of them
    kTryAgain,       // the listener is closing, and another may have the name
    kClosed,         // never sent: the socket was closed without a notice
  };
  Kind kind = Kind::kNone;
  uint32_t value = 0;
};
void sendNotice(const Descriptor& socket, Notice notice, std::span<const int> descriptors = {});
// Leaves doorbells unread.
Notice receiveNotice(const Descriptor& socket, std::vector<Descriptor>& descriptors);

}  // namespace sdp::shm
