#include "addon/host_sockets.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <sched.h>

#include <cstring>
#include <future>

#include "addon/values.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "fabric/os/tcp_counts.h"
#include "fabric/os/thread.h"
#include "fabric/os/unix_socket.h"

namespace sdp::addon {
namespace {

using Call = const Napi::CallbackInfo&;

constexpr int kClosingsBuffer = 16 << 20;

// `path` is a file of /proc/PID/ns, or empty for this process's own namespace. A socket stays in the network
// namespace where it was made, so only a thread of its own need enter that. Gives it, or a negative errno.
int socketIn(const std::string& path, int domain, int type, int protocol) {
  const auto make = [&] {
    const int fd = socket(domain, type | SOCK_CLOEXEC, protocol);
    return fd < 0 ? -errno : fd;
  };
  if (path.empty()) return make();
  const auto made = std::make_shared<std::promise<int>>();
  std::future<int> result = made->get_future();
  const bool started = startDetachedThread("sdp-net-enter", [&, made] {
    const Descriptor space(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    made->set_value(space && setns(space.get(), CLONE_NEWNET) == 0 ? make() : -errno);
  });
  return started ? result.get() : -EAGAIN;
}

// Gives `fd` if the call on it that has just been made has succeeded, and otherwise a negative errno.
int keptIf(bool succeeded, int fd) {
  if (succeeded) return fd;
  const int error = errno;
  close(fd);
  return -error;
}

Napi::Value connectIn(Call call) {
  const int fd = socketIn(call[0].As<Napi::String>(), AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  if (fd < 0) return Napi::Number::New(call.Env(), fd);
  errno = connectTo(Descriptor(dup(fd)), call[1].As<Napi::String>().Utf8Value());
  return Napi::Number::New(call.Env(), keptIf(errno == 0, fd));
}

// The kernel tells this group the last counters of each TCP socket that it frees.
bool followClosings(int fd) {
  if (!setOption(fd, SOL_SOCKET, SO_RCVBUFFORCE, kClosingsBuffer))
    setOption(fd, SOL_SOCKET, SO_RCVBUF, kClosingsBuffer);
  sockaddr_nl groups{};
  groups.nl_family = AF_NETLINK;
  groups.nl_groups = 1U << (SKNLGRP_INET_TCP_DESTROY - 1) | 1U << (SKNLGRP_INET6_TCP_DESTROY - 1);
  return bind(fd, reinterpret_cast<sockaddr*>(&groups), sizeof groups) == 0;
}

Napi::Value openDiag(Call call) {
  const int fd = socketIn(call[0].As<Napi::String>(), AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG);
  return Napi::Number::New(call.Env(), fd >= 0 && toBool(call[1]) ? keptIf(followClosings(fd), fd) : fd);
}

std::string ipOf(uint8_t family, const void* bytes) {
  sockaddr_in four{};
  sockaddr_in6 six{};
  four.sin_family = AF_INET;
  six.sin6_family = AF_INET6;
  std::memcpy(&four.sin_addr, bytes, sizeof four.sin_addr);
  std::memcpy(&six.sin6_addr, bytes, sizeof six.sin6_addr);
  const auto* name =
      family == AF_INET ? reinterpret_cast<sockaddr*>(&four) : reinterpret_cast<sockaddr*>(&six);
  return formatIp(fromSockaddr(name).value_or(Address{}));
}

Napi::Value describeSocket(Napi::Env env, const nlmsghdr* message) {
  const auto* found = static_cast<const inet_diag_msg*>(NLMSG_DATA(message));
  TcpCounts counts{};
  auto left = static_cast<int>(message->nlmsg_len - NLMSG_LENGTH(sizeof *found));
  for (auto* part = reinterpret_cast<const rtattr*>(found + 1); RTA_OK(part, left);
       part = RTA_NEXT(part, left)) {
    if (part->rta_type == INET_DIAG_INFO)
      std::memcpy(&counts, RTA_DATA(part), std::min<size_t>(RTA_PAYLOAD(part), sizeof counts));
  }
  auto socket = Napi::Object::New(env);
  socket.Set("cookie", found->id.idiag_cookie[0]);
  socket.Set("listens", found->idiag_state == TCP_LISTEN);
  socket.Set("localAddress", ipOf(found->idiag_family, found->id.idiag_src));
  socket.Set("localPort", ntohs(found->id.idiag_sport));
  socket.Set("remoteAddress", ipOf(found->idiag_family, found->id.idiag_dst));
  socket.Set("remotePort", ntohs(found->id.idiag_dport));
  socket.Set("inode", found->idiag_inode);
  socket.Set("uid", found->idiag_uid);
  socket.Set("bytes",
             static_cast<double>(counts.bytesReceived + counts.bytesSent - counts.bytesRetransmitted));
  socket.Set("messages", static_cast<double>(uint64_t{counts.dataSegmentsIn} + counts.dataSegmentsOut));
  return socket;
}

// Adds the sockets of what has come, up to the end of a dump. False if the kernel has refused one.
bool receiveSockets(int fd, Napi::Array& sockets) {
  std::vector<uint32_t> words(16 << 10);
  for (;;) {
    ssize_t left = recv(fd, words.data(), words.size() * sizeof(uint32_t), MSG_DONTWAIT);
    if (left < 0 && errno != ENOBUFS) return errno == EAGAIN;
    for (auto* message = reinterpret_cast<nlmsghdr*>(words.data()); NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
      if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY) return message->nlmsg_type == NLMSG_DONE;
      sockets.Set(sockets.Length(), describeSocket(sockets.Env(), message));
    }
  }
}

Napi::Value closedTcpSockets(Call call) {
  Napi::Array sockets = Napi::Array::New(call.Env());
  receiveSockets(toInt(call[0]), sockets);
  return sockets;
}

Napi::Value openTcpSockets(Call call) {
  Napi::Array sockets = Napi::Array::New(call.Env());
  bool isAnswered = false;
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    struct {
      nlmsghdr header;
      inet_diag_req_v2 body;
    } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0}, {}};
    request.body.sdiag_family = family;
    request.body.sdiag_protocol = IPPROTO_TCP;
    request.body.idiag_ext = 1 << (INET_DIAG_INFO - 1);
    request.body.idiag_states = ~(1U << TCP_TIME_WAIT | 1U << TCP_SYN_RECV | 1U << TCP_CLOSE);
    isAnswered |=
        send(toInt(call[0]), &request, sizeof request, 0) > 0 && receiveSockets(toInt(call[0]), sockets);
  }
  return isAnswered ? Napi::Value(sockets) : call.Env().Undefined();
}

Napi::Value userName(Call call) {
  std::vector<char> room(16 << 10);
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(toUint32(call[0]), &entry, room.data(), room.size(), &found);
  return found != nullptr ? Napi::String::New(call.Env(), found->pw_name) : call.Env().Undefined();
}

}  // namespace

void defineHostSockets(Napi::Object& exports) {
  const Napi::Env env = exports.Env();
  exports.Set("connectIn", Napi::Function::New<connectIn>(env));
  exports.Set("openDiag", Napi::Function::New<openDiag>(env));
  exports.Set("openTcpSockets", Napi::Function::New<openTcpSockets>(env));
  exports.Set("closedTcpSockets", Napi::Function::New<closedTcpSockets>(env));
  exports.Set("userName", Napi::Function::New<userName>(env));
}

}  // namespace sdp::addon
