#include "fabric/tcp/hand_over.h"

#include <netinet/in.h>

#include <string_view>

#include "fabric/os/peer_user.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "fabric/os/system_failure.h"
#include "fabric/os/unix_socket.h"

namespace sdp::tcp {
namespace {

// Empty if it is no connected IP socket.
std::string handOverNameOf(int socket) {
  const std::optional<Address> client = nameOf(socket, getpeername);
  const std::optional<Address> local = client ? nameOf(socket) : std::nullopt;
  return local ? handOverName(*local, *client) : std::string();
}

bool hasInput(int socket) {
  std::byte first{};
  return recv(socket, &first, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

}  // namespace

// In hexadecimal, which makes two IPv6 addresses fit.
std::string handOverName(const Address& local, const Address& client) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string name = "sdp-net/standby/1";
  for (const Address& end : {local, client}) {
    name += '/';
    for (const uint8_t byte : end.ip) name.append({kDigits[byte >> 4], kDigits[byte & 15]});
    name.append(":").append(std::to_string(end.port));
  }
  return name;
}

HandOverSender::HandOverSender() : unconnected_(openUnixSocket()) {}

bool HandOverSender::deliver(int socket) {
  const std::string name = handOverNameOf(socket);
  if (!unconnected_) unconnected_ = openUnixSocket();
  if (name.empty() || connectTo(unconnected_, name) != 0) return false;
  const Descriptor receiver = std::move(unconnected_);
  constexpr std::array<std::byte, 1> kAnyByte{};
  // A link's client waits for the server to speak. Anyone can take an abstract name.
  return !hasInput(socket) && isOwnUser(receiver) && !sendMessage(receiver, kAnyByte, std::span(&socket, 1));
}

Failure HandOverListener::start() {
  constexpr uint32_t kBacklog = 16;
  Descriptor listener = openUnixSocket();
  if (!listener) return systemFailure("socket");
  if (Failure failure = listenOn(listener, name_, kBacklog)) return failure;
  if (!watch(listener.get())) return systemFailure("epoll_ctl");
  listener_ = std::move(listener);
  return {};
}

void HandOverListener::run() {
  if (listener_ && !sender_) acceptSender();
  if (sender_) receiveSocket();
}

void HandOverListener::acceptSender() {
  Descriptor sender(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  // Out of descriptors, a listener that stays readable would spin the loop.
  if (!sender) return errno == EAGAIN ? void() : finish({});
  PeerUser user;
  if (identifyPeer(sender, user)) return finish({});
  if (!user.isAllowed({})) return;
  sender_ = std::move(sender);
  if (!watch(sender_.get())) finish({});
}

void HandOverListener::receiveSocket() {
  std::array<std::byte, 1> anyByte{};
  Received received = receiveMessage(sender_, anyByte);
  if (received.wouldBlock()) return;
  if (received.descriptors.size() == 1) {
    const int socket = received.descriptors[0].get();
    const bool isTcp = getOption(socket, SOL_SOCKET, SO_TYPE) == SOCK_STREAM &&
                       getOption(socket, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP;
    if (isTcp && handOverNameOf(socket) == name_) return finish(std::move(received.descriptors[0]));
  }
  if (received.lostDescriptors || !watch(listener_.get())) return finish({});
  sender_ = {};
}

void HandOverListener::finish(Descriptor connection) {
  stopWatching();
  listener_ = {};
  sender_ = {};
  if (receiver_) receiver_(std::move(connection));
}

}  // namespace sdp::tcp
