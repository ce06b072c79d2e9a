#include "fabric/os/port_credential.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"

namespace sdp {
namespace {

constexpr int kNetworkNamespaceCookie = 71;  // SO_NETNS_COOKIE, which headers before Linux 5.14 lack

}  // namespace

PortCredential::PortCredential(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0 || !S_ISSOCK(status.st_mode)) return;
  inode_ = status.st_ino;
  network_ = getOption<uint64_t>(fd, SOL_SOCKET, kNetworkNamespaceCookie);
  sockaddr_storage name{};
  auto* generic = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  if (getOption(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP) {
    if (getOption(fd, SOL_SOCKET, SO_ACCEPTCONN) != 0) listensOn_ = nameOf(fd);
  } else if (getpeername(fd, generic, &size) == 0 && size == sizeof name.ss_family) {
    // A peer with no name: one of a socket pair, whose credentials are those of the process that made it.
    primary_ = getOption<ucred>(fd, SOL_SOCKET, SO_PEERCRED).pid;
  }
}

bool PortCredential::isSharedBy(const PortCredential& other, const Address& local) const {
  if (inode_ == 0) return false;
  if (other.listensOn_) return other.listensOn_ == local && other.network_ == network_;
  // A primary gives its port to any of its workers that asks.
  return other.inode_ == inode_ || (primary_ != 0 && other.primary_ == primary_);
}

}  // namespace sdp
