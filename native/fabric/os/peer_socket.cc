#include "fabric/os/peer_socket.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <cinttypes>
#include <cstring>
#include <memory>

#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "fabric/os/system_failure.h"

namespace sdp {
namespace {

constexpr size_t kIpv4Start = 12;
// Reading /proc/net/tcp takes a millisecond or more, so it gets one part in this many of the time, and a
// burst.
constexpr int kProcShare = 20;
constexpr auto kProcBurst = std::chrono::seconds(4);

Failure unverified(const char* call, int error = errno) {
  return {Cause::kUnverified, ECONNREFUSED, systemFailure(call, error).detail};
}

// Sends one sock_diag request. Returns the answer's length, or a negative errno.
template <typename Request>
ssize_t askDiag(const Descriptor& netlink, const Request& request, std::array<std::byte, 512>& answer) {
  const struct {
    nlmsghdr header;
    Request body;
  } message{{sizeof message, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0}, request};
  struct {
    nlmsghdr header;
    std::array<std::byte, 512> body;
  } reply{};
  // The kernel answers within the send.
  if (send(netlink.get(), &message, sizeof message, 0) < 0) return -errno;
  const ssize_t size = recv(netlink.get(), &reply, sizeof reply, MSG_DONTWAIT);
  if (size < static_cast<ssize_t>(sizeof reply.header + sizeof(int))) return size < 0 ? -errno : -EIO;
  answer = reply.body;
  if (reply.header.nlmsg_type != NLMSG_ERROR) return size - static_cast<ssize_t>(sizeof reply.header);
  int error = 0;
  std::memcpy(&error, answer.data(), sizeof error);
  return error;
}

void copyIp(const Address& address, void* out) {
  const size_t start = address.family == Family::kIpv4 ? kIpv4Start : 0;
  std::memcpy(out, &address.ip[start], address.ip.size() - start);
}

// As /proc/net/tcp or tcp6 prints it: words in the host's byte order.
std::string procName(Address address, bool asIpv6) {
  if (asIpv6 && address.family == Family::kIpv4) address.ip[10] = address.ip[11] = 0xff;
  std::array<char, 40> text{};
  size_t length = 0;
  for (size_t at = asIpv6 ? 0 : kIpv4Start; at < address.ip.size(); at += sizeof(uint32_t)) {
    uint32_t word = 0;
    std::memcpy(&word, &address.ip[at], sizeof word);
    length += std::snprintf(&text[length], text.size() - length, "%08X", word);
  }
  std::snprintf(&text[length], text.size() - length, ":%04X", address.port);
  return text.data();
}

// False if the file can't be read.
bool searchTable(const char* path, const std::string& names, PeerSocket& peer) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path, "re"), std::fclose);
  if (!file) return false;
  for (std::array<char, 256> line{}; peer.inode == 0 && std::fgets(line.data(), line.size(), file.get());) {
    // After the names come the state, two queues, a timer and a count of resends.
    if (const char* found = std::strstr(line.data(), names.c_str()))
      std::sscanf(found + names.size(), "%*s %*s %*s %*s %" SCNu32 " %*s %" SCNu64, &peer.owner, &peer.inode);
  }
  return true;
}

}  // namespace

std::optional<Endpoints> endpointsOf(int socket) {
  const std::optional<Address> remote = nameOf(socket, getpeername);
  const std::optional<Address> local = remote ? nameOf(socket) : std::nullopt;
  return local ? std::optional(Endpoints{*local, *remote}) : std::nullopt;
}

uint64_t inodeOf(int socket) {
  struct stat status{};
  return fstat(socket, &status) == 0 ? status.st_ino : 0;
}

bool PeerSocketFinder::openNetlink() {
  if (!netlink_) netlink_ = Descriptor(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  return bool(netlink_);
}

Failure PeerSocketFinder::find(int socket, const std::optional<Endpoints>& endpoints, PeerSocket& peer) {
  peer = {};
  if (!endpoints)
    return getOption(socket, SOL_SOCKET, SO_DOMAIN) == AF_UNIX ? askForUnix(socket, peer) : Failure{};
  if (!tcpDiagMissing_ && !askForTcp(*endpoints, peer)) return {};
  return searchProc(*endpoints, peer);
}

Failure PeerSocketFinder::askForTcp(const Endpoints& endpoints, PeerSocket& peer) {
  if (!openNetlink()) {
    tcpDiagMissing_ = !isOutOfDescriptors(errno);
    return unverified("socket(AF_NETLINK)");
  }
  // This finds an IPv6 socket with mapped addresses by its IPv4 ones too.
  const auto ask = [&](const Address& source, const Address& destination, inet_diag_msg& found) {
    inet_diag_req_v2 request{};
    request.sdiag_family = source.family == Family::kIpv4 ? AF_INET : AF_INET6;
    request.sdiag_protocol = IPPROTO_TCP;
    request.idiag_states = UINT32_MAX;
    request.id.idiag_sport = htons(source.port);
    request.id.idiag_dport = htons(destination.port);
    copyIp(source, request.id.idiag_src);
    copyIp(destination, request.id.idiag_dst);
    request.id.idiag_if = std::max(source.scope, destination.scope);
    request.id.idiag_cookie[0] = request.id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
    std::array<std::byte, 512> answer{};
    const ssize_t result = askDiag(netlink_, request, answer);
    std::memcpy(&found, answer.data(), sizeof found);
    return result;
  };
  inet_diag_msg found{};
  const ssize_t result = ask(endpoints.remote, endpoints.local, found);
  // Where no connection has those addresses, the kernel gives the listener that would take one.
  if (result > 0 && found.idiag_state != TCP_LISTEN) peer = {found.idiag_inode, found.idiag_uid};
  tcpDiagWorks_ = tcpDiagWorks_ || result > 0;
  if (result > 0 || (result == -ENOENT && tcpDiagWorks_)) return {};
  // A kernel without the module gives ENOENT as well, even for this very socket.
  tcpDiagWorks_ = result == -ENOENT && ask(endpoints.local, endpoints.remote, found) > 0;
  return tcpDiagWorks_ ? Failure{} : unverified("sock_diag", static_cast<int>(-result));
}

Failure PeerSocketFinder::askForUnix(int socket, PeerSocket& peer) {
  if (!openNetlink()) return unverified("socket(AF_NETLINK)");
  unix_diag_req request{};
  request.sdiag_family = AF_UNIX;
  request.udiag_states = UINT32_MAX;
  request.udiag_ino = static_cast<uint32_t>(inodeOf(socket));
  request.udiag_show = UDIAG_SHOW_PEER;
  request.udiag_cookie[0] = request.udiag_cookie[1] = INET_DIAG_NOCOOKIE;
  std::array<std::byte, 512> answer{};
  const ssize_t size = askDiag(netlink_, request, answer);
  if (size < 0) return unverified("sock_diag", static_cast<int>(-size));
  struct {
    unix_diag_msg message;
    rtattr attribute;
    uint32_t inode;
  } found{};
  std::memcpy(&found, answer.data(), sizeof found);
  if (size >= static_cast<ssize_t>(sizeof found) && found.attribute.rta_type == UNIX_DIAG_PEER)
    peer = {found.inode, getOption<ucred>(socket, SOL_SOCKET, SO_PEERCRED).uid};
  return {};
}

// For a service that may not use netlink, as under systemd's RestrictAddressFamilies=.
Failure PeerSocketFinder::searchProc(const Endpoints& endpoints, PeerSocket& peer) {
  const auto& [local, remote] = endpoints;
  if (!remote.sameHost(local) && !isLocalAddress(remote)) return {};
  const auto start = std::chrono::steady_clock::now();
  if (procPaidUntil_ > start + kProcBurst)
    return {Cause::kUnverified, ECONNREFUSED,
            "without netlink, connections come too fast to look each one up"};
  const auto names = [&](bool asIpv6) {
    return " " + procName(remote, asIpv6) + " " + procName(local, asIpv6);
  };
  bool readable =
      remote.family == Family::kIpv4 && searchTable("/proc/thread-self/net/tcp", names(false), peer);
  if (peer.inode == 0) readable = searchTable("/proc/thread-self/net/tcp6", names(true), peer) || readable;
  const Failure failure = readable ? Failure{} : unverified("open(/proc/net/tcp)");
  procPaidUntil_ = std::max(procPaidUntil_, start) + kProcShare * (std::chrono::steady_clock::now() - start);
  return failure;
}

}  // namespace sdp
