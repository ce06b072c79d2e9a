#include "fabric/shm/directory.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <filesystem>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/shm/rendezvous.h"

namespace sdp::shm {
namespace {

namespace fs = std::filesystem;

void removeIfAbandoned(const std::string& file) {
  struct stat status{};
  if (lstat(file.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) && isAbandoned(file))
    unlink(file.c_str());
}

std::string boundFileName(const Descriptor& socket) {
  sockaddr_un address{};
  socklen_t size = sizeof address - 1;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return fs::path(address.sun_path).filename();
}

Descriptor subscribeToAddressChanges() {
  Descriptor changes(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  sockaddr_nl groups{};
  groups.nl_family = AF_NETLINK;
  groups.nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;
  if (bind(changes.get(), reinterpret_cast<sockaddr*>(&groups), sizeof groups) != 0) return {};
  return changes;
}

}  // namespace

Failure listenOnFile(Descriptor& socket, const std::string& file, uint32_t backlog) {
  socket = openUnixSocket();
  if (!socket) return systemFailure("socket");
  if (Failure failure = listenOn(socket, file, backlog)) return failure;
  // Others can write to the folder, and so could have put a symbolic link there by now.
  if (fchmodat(AT_FDCWD, file.c_str(), 0666, AT_SYMLINK_NOFOLLOW) != 0) return systemFailure("chmod");
  return {};
}

void sweepDirectory(const std::string& directory) {
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().native().starts_with("sdp-net-")) removeIfAbandoned(entry->path());
  }
}

AddressLinks::AddressLinks(Poller& poller, ListenOptions options, const Descriptor& socket)
    : poller_(poller),
      options_(std::move(options)),
      file_(options_.directory + "/" + boundFileName(socket)),
      addressChanges_(subscribeToAddressChanges()) {
  // Without it, only the addresses of this moment are served.
  if (!poller_.watch(addressChanges_.get(), *this)) addressChanges_ = {};
  update();
}

AddressLinks::~AddressLinks() {
  if (addressChanges_) poller_.forget(addressChanges_.get());
}

void AddressLinks::onReadable() {
  char ignored = 0;
  recv(addressChanges_.get(), &ignored, 1, 0);
  forgetLocalAddresses();
  update();
}

void AddressLinks::update() {
  std::set<std::string> wanted;
  for (Address address : interfaceAddresses()) {
    address.port = options_.local.port;
    if (options_.covers(address) && isRoutable(address))
      wanted.insert(nameInDirectory(options_.directory, address));
  }
  for (const std::string& name : links_) {
    std::error_code error;
    if (!wanted.contains(name) && fs::equivalent(name, file_, error)) unlink(name.c_str());
  }
  for (const std::string& name : wanted) {
    removeIfAbandoned(name);
    // This fails where another member of the group has been first.
    std::ignore = link(file_.c_str(), name.c_str());
  }
  links_ = std::move(wanted);
}

}  // namespace sdp::shm
