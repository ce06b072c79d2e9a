#include "fabric/shm/rendezvous.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <bit>

#include "fabric/os/socket_address.h"
#include "fabric/shm/layout.h"

namespace sdp::shm {
namespace {

constexpr const char* kBothFamilies = "*";
constexpr Greeting kJoin{.magic = {'S', 'D', 'P', 'J'}};

// A released server takes the last byte for a doorbell.
struct [[gnu::packed]] ClientGreeting {
  std::array<std::byte, sizeof(Greeting)> greeting;
  uint8_t readsNotices;
};

std::string nameFor(const std::string& host, uint16_t port) {
  return "sdp-net/" + host + ":" + std::to_string(port);
}

Failure greet(const Descriptor& socket, const Greeting& greeting, int passed) {
  const ClientGreeting message{std::bit_cast<decltype(message.greeting)>(greeting), 1};
  return sendMessage(socket, std::as_bytes(std::span(&message, 1)), std::span(&passed, 1));
}

}  // namespace

std::string listenerName(const ListenOptions& options) {
  if (!options.path.empty()) return nameForPath(options.path);
  const Address& local = options.local;
  const bool dualStack = local.isWildcard() && local.family == Family::kIpv6 && !options.ipv6Only;
  return nameFor(dualStack ? kBothFamilies : formatIp(local), local.port);
}

std::vector<std::string> namesCovering(const Address& destination) {
  std::vector<std::string> names;
  names.reserve(3);
  names.push_back(nameFor(formatIp(destination), destination.port));
  names.push_back(nameFor(kBothFamilies, destination.port));
  names.push_back(nameFor(destination.family == Family::kIpv4 ? "0.0.0.0" : "::", destination.port));
  return names;
}

// A bound socket keeps its inode from being reused, even once the file has been removed.
std::string nameForPath(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  errno = ECONNREFUSED;
  if (!S_ISSOCK(status.st_mode)) return {};
  return "sdp-net/path/" + std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino);
}

std::string nameInDirectory(const std::string& directory, const Address& address) {
  return directory + "/sdp-net-" + formatIp(address) + ":" + std::to_string(address.port);
}

std::string memberName(const std::string& directory, uint64_t id) {
  return (directory.empty() ? "sdp-net/" : directory + "/sdp-net-") + std::to_string(id);
}

Failure sendGreeting(const Descriptor& socket, int memory) { return greet(socket, {}, memory); }
Failure sendJoin(const Descriptor& socket, int credential) { return greet(socket, kJoin, credential); }

GreetingStatus receiveGreeting(const Descriptor& socket, Descriptor& passed) {
  ClientGreeting message{};
  Received received = receiveMessage(socket, std::as_writable_bytes(std::span(&message, 1)));
  if (received.wouldBlock()) return GreetingStatus::kPending;
  if (received.size < ssize_t{sizeof(Greeting)}) return GreetingStatus::kInvalid;
  if (received.descriptors.empty()) {
    return received.lostDescriptors ? GreetingStatus::kNoDescriptors : GreetingStatus::kInvalid;
  }
  passed = std::move(received.descriptors.front());
  const auto greeting = std::bit_cast<Greeting>(message.greeting);
  if (greeting == kJoin) return GreetingStatus::kJoin;
  if (greeting != Greeting{}) return GreetingStatus::kInvalid;
  return message.readsNotices != 0 ? GreetingStatus::kClient : GreetingStatus::kReleasedClient;
}

static_assert(std::endian::native == std::endian::little, "a notice's first byte tells it from a doorbell");

void sendNotice(const Descriptor& socket, Notice notice, std::span<const int> descriptors) {
  // If this fails, the peer has gone or sees the socket close.
  sendMessage(socket, std::as_bytes(std::span(&notice, 1)), descriptors);
}

Notice receiveNotice(const Descriptor& socket, std::vector<Descriptor>& descriptors) {
  char first = 0;
  const Received peeked{.size = recv(socket.get(), &first, 1, MSG_PEEK)};
  if (peeked.wouldBlock() || (peeked.size > 0 && first == 0)) return {};
  Notice notice;
  Received received = receiveMessage(socket, std::as_writable_bytes(std::span(&notice, 1)));
  descriptors = std::move(received.descriptors);
  return received.size == sizeof notice ? notice : Notice{Notice::Kind::kClosed};
}

}  // namespace sdp::shm
