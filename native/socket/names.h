// The Unix socket names under which processes find each other. One that begins with a slash is a file in the
// shared `directory`, and any other is abstract. Anyone can take a name, so none of them proves anything.
#pragma once

#include <string>

#include "fabric/os/descriptor.h"
#include "fabric/os/peer_socket.h"

namespace sdp::sockets {

// Where a listener is: at an address, or at a socket file.
struct Place {
  Address address{};
  std::string path{};
  // The listener is not Node's, and looks for an offer only once a connection has been busy.
  bool joinsLate = false;
};

// With no `directory`, each is abstract. Empty for a socket file that is not there.
std::string announcedName(const Place& place, const std::string& directory = {});
std::string offerName(uint64_t inode);
// The same at both ends of a connection.
std::string meetingName(const Endpoints& endpoints, const std::string& directory = {});

// A listening socket that holds a name, and removes its file when it goes.
class HeldName {
 public:
  HeldName() = default;
  HeldName(const HeldName&) = delete;
  HeldName& operator=(const HeldName&) = delete;
  ~HeldName() { release(); }

  // Gives EADDRINUSE if a live socket has the name.
  Failure take(const std::string& name, int type, uint32_t backlog);
  void release();
  const Descriptor& socket() const { return socket_; }

 private:
  Descriptor socket_;
  std::string file_;
  uint64_t fileInode_ = 0;
};

// Removes the files that killed processes have left.
void sweepDirectory(const std::string& directory);

}  // namespace sdp::sockets
