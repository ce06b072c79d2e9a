// A listener's files in the folder through which other network namespaces find it.
#pragma once

#include <set>
#include <string>

#include "fabric/fabric.h"
#include "fabric/os/poller.h"

namespace sdp::shm {

// Listens on a new socket file that every user may connect to: the check of users comes after that.
Failure listenOnFile(Descriptor& socket, const std::string& file, uint32_t backlog);
// Removes the files of listeners that have closed or died.
void sweepDirectory(const std::string& directory);

// Gives a socket file another name for each address at which its listener can be reached from elsewhere, as
// addresses come and go.
class AddressLinks final : private Poller::Watcher {
 public:
  // `socket` is bound in `options.directory`, perhaps by a process that has that folder at another path.
  AddressLinks(Poller& poller, ListenOptions options, const Descriptor& socket);
  AddressLinks(const AddressLinks&) = delete;
  AddressLinks& operator=(const AddressLinks&) = delete;
  ~AddressLinks();

 private:
  void onReadable() override;
  void update();

  Poller& poller_;
  ListenOptions options_;
  std::string file_;
  Descriptor addressChanges_;
  std::set<std::string> links_;
};

}  // namespace sdp::shm
