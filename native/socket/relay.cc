#include "socket/relay.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "fabric/os/peer_socket.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "fabric/os/unix_socket.h"

namespace sdp::sockets {
namespace {

constexpr int kCopiesPerRun = 256;
// Loopback connects within the call, unless the kernel has put its network work off.
constexpr int kAcceptWaitMilliseconds = 100;
// Beyond the bytes on SDP, for those that the peer's kernel still has.
constexpr size_t kKernelRoom = 8 << 20;

// A TCP pair on the original's own address. A connection that a stranger slips in is not mistaken for it.
bool openTcpPair(int original, Descriptor& substitute, Descriptor& farEnd) {
  sockaddr_storage name{};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  if (getsockname(original, address, &size) != 0 || name.ss_family == AF_UNIX) return false;
  reinterpret_cast<sockaddr_in*>(&name)->sin_port = 0;  // an IPv6 address has its port in the same place
  const Descriptor listener(socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  farEnd = Descriptor(socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (bind(listener.get(), address, size) != 0 || listen(listener.get(), 1) != 0 ||
      getsockname(listener.get(), address, &size) != 0 ||
      (connect(farEnd.get(), address, size) != 0 && errno != EINPROGRESS)) {
    return false;
  }
  pollfd ready{listener.get(), POLLIN, 0};
  poll(&ready, 1, kAcceptWaitMilliseconds);
  substitute = Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  setOption(farEnd.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  return substitute && nameOf(substitute.get(), getpeername) == nameOf(farEnd.get());
}

}  // namespace

Relay::~Relay() {
  if (socket_) poller_.forget(farEnd_.get());
}

Descriptor Relay::open(int original, Poller::Watcher& watcher) {
  Descriptor substitute;
  const bool isUnix = getOption(original, SOL_SOCKET, SO_DOMAIN) == AF_UNIX;
  if (!(isUnix ? openUnixPair(substitute, farEnd_) : openTcpPair(original, substitute, farEnd_)) ||
      !poller_.watchChanges(farEnd_.get(), watcher)) {
    return {};
  }
  socket_.emplace(farEnd_.get());
  socket_->setResetOnClose(true);
  socket_->makeRoomToSend(stream_.divertedUnread() + kKernelRoom);
  OsSocket(substitute.get()).makeRoomToReceive(stream_.divertedUnread() + kKernelRoom);
  return substitute;
}

template <typename From, typename To>
Relay::Progress Relay::copy(Flow& flow, From read, To write) {
  for (int count = 0; count < kCopiesPerRun; count++) {
    if (flow.pending.empty()) {
      const int64_t got = flow.ended ? 0 : read(flow.buffer);
      if (got <= 0)
        return got == 0 ? Progress::kFinished : got == -EAGAIN ? Progress::kWaiting : Progress::kReset;
      flow.pending = std::span(flow.buffer).first(got);
    }
    const iovec piece{flow.pending.data(), flow.pending.size()};
    Gather bytes({&piece, 1});
    const int64_t sent = write(bytes);
    if (sent < 0) return sent == -EAGAIN ? Progress::kWaiting : Progress::kReset;
    flow.pending = flow.pending.subspan(sent);
  }
  return Progress::kMoreToDo;
}

bool Relay::canGoOn() {
  using Ready = join::Diversion::Ready;
  const join::Diversion::Readiness readiness = stream_.readiness();
  return (readiness.read == Ready::kYes && inward_.pending.empty() && !inward_.ended) ||
         (readiness.write == Ready::kYes && !outward_.pending.empty());
}

Relay::Progress Relay::run() {
  const Progress in = copy(
      inward_, [&](MutableBytes out) { return stream_.read(out); },
      [&](Gather& bytes) { return socket_->send(bytes); });
  if (in == Progress::kReset) return in;
  if (in == Progress::kFinished && !std::exchange(inward_.ended, true)) {
    socket_->shutDown();
    socket_->setResetOnClose(false);
  }

  Progress out = in;
  if (!stream_.peerClosed()) {
    out = copy(
        outward_, [&](MutableBytes into) { return socket_->receive(into); },
        [&](Gather& bytes) { return stream_.write(bytes); });
    if (out == Progress::kFinished && !std::exchange(outward_.ended, true)) stream_.shutDown();
  }
  // What the peer sent before a reset is still delivered.
  if (out == Progress::kReset && in != Progress::kMoreToDo) return out;
  if (in == Progress::kFinished && out == Progress::kFinished) return Progress::kFinished;
  return in == Progress::kMoreToDo || out == Progress::kMoreToDo ? Progress::kMoreToDo : Progress::kWaiting;
}

}  // namespace sdp::sockets
