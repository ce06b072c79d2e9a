#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/port_group.h"

#include <algorithm>

#include "fabric/os/peer_user.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/os/unix_socket.h"

namespace sdp::verbs {
namespace {

constexpr size_t kMaxMembers = 511;

// A member sends its port, with its credential. The owner admits it with a first notice, or closes the
// socket.
struct Notice {
  Secret secret{};
  ForwardedRequest request{};  // none if its ports are 0
};

// So small a message is sent whole or not at all.
Failure sendNotice(const Descriptor& socket, const Notice& notice) {
  return sendMessage(socket, std::as_bytes(std::span(&notice, 1)));
}

std::string nameOf(const Address& local) {
  return "sdp-net/2/rdma/" + formatIp(local) + ":" + std::to_string(local.port);
}

}  // namespace

Failure GroupOwner::listen() {
  socket_ = openUnixSocket();
  if (!socket_) return systemFailure("socket");
  if (Failure failure = listenOn(socket_, nameOf(local_), kMaxMembers)) return failure;
  return watch_.start(socket_.get());
}

void GroupOwner::accept() {
  // Each of these closed in its own turn, so none is still due in the poller's batch.
  members_.remove_if([](const Member& member) { return !member.socket; });
  Descriptor socket = acceptOn(socket_);
  // Out of descriptors, a socket that stays readable would spin the loop.
  paused_ = !socket && errno != EAGAIN;
  if (paused_) watch_.stop();
  if (!socket || members_.size() >= kMaxMembers || !isOwnUser(socket)) return;
  Member& member = members_.emplace_back(*this, std::move(socket));
  if (member.watch.start(member.socket.get())) members_.pop_back();
}

void GroupOwner::read(Member& member) {
  uint16_t port = 0;
  const Received received = receiveMessage(member.socket, std::as_writable_bytes(std::span(&port, 1)));
  if (received.wouldBlock()) return;
  const bool admitted = received.size == sizeof port && !received.descriptors.empty() &&
                        credential_.isSharedBy(PortCredential(received.descriptors[0].get()), local_) &&
                        !sendNotice(member.socket, {secret_});
  member.port = admitted ? port : 0;
  if (admitted) return;
  member.watch.stop();
  member.socket = {};
}

uint16_t GroupOwner::nextPort() {
  if (paused_) paused_ = static_cast<bool>(watch_.start(socket_.get()));
  size_t passed = 0;
  for (const Member& member : members_) {
    if (member.port == 0 || passed++ < turn_) continue;
    turn_++;
    return member.port;
  }
  turn_ = 0;
  return 0;
}

void GroupOwner::forward(const ForwardedRequest& request) {
  for (const Member& member : members_) {
    if (member.port != 0) sendNotice(member.socket, {secret_, request});
  }
}

// The credential is worth as much as the port, so it is shown only to the same user.
Failure GroupMember::join(const Address& local, int credential, uint16_t ownPort) {
  admitted_ = false;
  socket_ = openUnixSocket();
  if (const int error = connectTo(socket_, nameOf(local))) return systemFailure("connect", error);
  if (!isOwnUser(socket_)) return systemFailure("connect", EACCES);
  if (Failure failure =
          sendMessage(socket_, std::as_bytes(std::span(&ownPort, 1)), std::span(&credential, 1))) {
    return failure;
  }
  return watch_.start(socket_.get());
}

void GroupMember::read() {
  Notice notice;
  const MutableBytes bytes = std::as_writable_bytes(std::span(&notice, 1));
  Received received;
  while ((received = receiveMessage(socket_, bytes)).size > 0) {
    admitted_ = true;
    if (received.size != sizeof notice) continue;
    secret_ = notice.secret;
    if (notice.request.local.port != 0) events_.onForwardedRequest(notice.request);
  }
  if (received.wouldBlock()) return;
  watch_.stop();
  socket_ = {};
  onEnd_(admitted_);
}

}  // namespace sdp::verbs
#endif
