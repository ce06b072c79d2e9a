#include "socket/announcement.h"

#include "socket/descriptor_share.h"

#include <linux/rtnetlink.h>
#include <poll.h>

#include <algorithm>
#include <set>

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/os/unix_socket.h"

namespace sdp::sockets {
namespace {

constexpr uint32_t kSiblingBacklog = 4096;
constexpr Time kFirstRetryDelay = std::chrono::milliseconds(1);
constexpr Time kLongestRetryDelay = std::chrono::seconds(2);

std::array<std::string, 2> withSpare(const std::string& name) { return {name, name + "+"}; }

// The kernel looks for the listener before it notices that this socket is connected already. So the answer
// tells whether there is one, with no connection made, and nothing for the listener to do.
bool isAnnounced(const Descriptor& probe, const std::string& name) {
  return std::ranges::any_of(withSpare(name), [&](const std::string& each) {
    if (each.ends_with("~+")) return false;  // the library holds no spare
    const int error = connectTo(probe, each);
    return error == EISCONN || error == EAGAIN;
  });
}

// A connection to a wildcard address goes to loopback.
Address reached(const Address& address) {
  Address loopback = Address::loopback(address.family);
  loopback.port = address.port;
  return address.isWildcard() ? loopback : address;
}

bool hasNews(const Descriptor& socket) {
  pollfd watched{socket.get(), POLLIN, 0};
  return poll(&watched, 1, 0) != 0;
}

}  // namespace

bool isThroughDirectory(const Profile& profile, const Place& place) {
  return place.path.empty() && !profile.directory.empty() && !isLocalAddress(reached(place.address));
}

Failure findAnnouncement(const Descriptor& probe, const Profile& profile, const Place& place) {
  const Failure none{Cause::kNoListener, ECONNREFUSED};
  if (!place.path.empty()) {
    const std::string name = announcedName(place);
    return !name.empty() && isAnnounced(probe, name) ? Failure{} : none;
  }
  if (isThroughDirectory(profile, place)) {
    if (isAnnounced(probe, announcedName(place, profile.directory))) return {};
    if (access(profile.directory.c_str(), W_OK | X_OK) == 0) return {Cause::kNotInDirectory, ECONNREFUSED};
    return {Cause::kBadDirectory, errno, systemFailure(profile.directory.c_str()).detail};
  }
  const Address address = reached(place.address);
  if (!isLocalAddress(address)) return {Cause::kNoRoute, EHOSTUNREACH};
  const bool found = isAnnounced(probe, announcedName({address, {}, place.joinsLate})) ||
                     isAnnounced(probe, announcedName({{.port = address.port}, {}, place.joinsLate}));
  return found ? Failure{} : none;
}

Announcement::Announcement(Stack& stack, Process& process, std::string directory, Place place)
    : Task(stack),
      process_(process),
      directory_(place.path.empty() && isRoutable(place.address) ? std::move(directory) : ""),
      place_(std::move(place)),
      localName_(announcedName(place_)) {}

Failure Announcement::start() {
  if (localName_.empty()) return systemFailure("stat");
  if (const auto share = DescriptorShare::now(); !share.hasRoomForName()) return share.shortage();
  if (!directory_.empty()) {
    if (access(directory_.c_str(), W_OK | X_OK) != 0)
      return {Cause::kBadDirectory, errno, systemFailure(directory_.c_str()).detail};
    sweepDirectory(directory_);
    // Without it, only the addresses of this moment are announced.
    if (place_.address.isWildcard() && !followAddressChanges()) addressChanges_ = {};
  }
  listNames();
  for (auto& [text, name] : names_) {
    Failure failure = contend(text, name);
    if (failure && failure.error != EADDRINUSE) return failure;
    if (failure) wake();
  }
  return {};
}

bool Announcement::followAddressChanges() {
  addressChanges_ = Descriptor(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  sockaddr_nl groups{};
  groups.nl_family = AF_NETLINK;
  groups.nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;
  return bind(addressChanges_.get(), reinterpret_cast<sockaddr*>(&groups), sizeof groups) == 0 &&
         !process_.engine().startThread() && process_.engine().control().watch(addressChanges_.get(), *this);
}

// Many containers use the same port, so in the directory a wildcard listener names each of its addresses.
void Announcement::listNames() {
  std::set<std::string> wanted{localName_};
  if (!directory_.empty()) {
    for (Address address : place_.address.isWildcard() ? interfaceAddresses() : std::vector{place_.address}) {
      address.port = place_.address.port;
      const bool covered = address.family == place_.address.family || address.family == Family::kIpv4;
      if (covered && isRoutable(address))
        wanted.insert(announcedName({address, {}, place_.joinsLate}, directory_));
    }
  }
  for (auto& [text, name] : names_) {
    if (!wanted.contains(text)) stopWaiting(name);
  }
  std::erase_if(names_, [&](const auto& entry) { return !wanted.contains(entry.first); });
  for (const std::string& text : wanted) names_.try_emplace(text);
}

// Takes the name or its spare, or waits for a holder to go. EADDRINUSE if it can do neither just now.
Failure Announcement::contend(const std::string& text, Name& name) {
  Failure failure;
  for (const std::string& each : withSpare(text)) {
    failure = name.held.take(each, SOCK_STREAM, kSiblingBacklog);
    if (failure.error != EADDRINUSE) return failure;
  }
  for (const std::string& each : withSpare(text)) {
    Descriptor waiting = openUnixSocket();
    if (process_.engine().startThread() || connectTo(waiting, each) != 0 ||
        !process_.engine().control().watch(waiting.get(), *this)) {
      stopWaiting(name);
      return failure;
    }
    name.waiting.push_back(std::move(waiting));
  }
  return {};
}

void Announcement::stopWaiting(Name& name) {
  for (const Descriptor& waiting : name.waiting) process_.engine().control().forget(waiting.get());
  name.waiting.clear();
}

void Announcement::run(Time now) {
  if (char ignored = 0; addressChanges_ && hasNews(addressChanges_)) {
    recv(addressChanges_.get(), &ignored, 1, 0);
    listNames();
  }
  bool lacking = false;
  for (auto& [text, name] : names_) {
    if (std::ranges::any_of(name.waiting, hasNews)) stopWaiting(name);
    lacking = lacking || (!name.held.socket() && name.waiting.empty());
  }
  if (!lacking) return;
  if (now < retryAt_) return wakeAt(retryAt_);
  // The tries slow down, or a stranger who held the name and hung up on each would keep this busy.
  const bool calm = now > retryAt_ + kLongestRetryDelay;
  retryDelay_ = calm ? kFirstRetryDelay : std::min(2 * retryDelay_, kLongestRetryDelay);
  retryAt_ = now + retryDelay_;
  for (auto& [text, name] : names_) {
    if (!name.held.socket() && name.waiting.empty() && contend(text, name)) wakeAt(retryAt_);
  }
}

void Announcement::clear() {
  for (auto& [text, name] : names_) stopWaiting(name);
  names_.clear();
  if (addressChanges_) process_.engine().control().forget(addressChanges_.get());
  addressChanges_ = {};
}

void Announcement::withdraw() {
  clear();
  retire();
}

}  // namespace sdp::sockets
