#include "fabric/shm/listener.h"

#include <sys/socket.h>

#include <algorithm>

#include "fabric/os/random_id.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/shm/rendezvous.h"

namespace sdp::shm {
namespace {

constexpr int kAcceptsPerTurn = 64;
constexpr size_t kMaxPendingLinks = 1024;
// A client sends its Greeting straight after it connects. One that hasn't is dropped after so many trims.
constexpr uint32_t kGreetingTrims = 2;

Descriptor acceptFrom(const Descriptor& socket) {
  return Descriptor(accept4(socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

Failure unusableDirectory(const std::string& directory, const Failure& failure) {
  return {Cause::kBadDirectory, failure.error, directory + ": " + failure.detail};
}

}  // namespace

UnixListener::UnixListener(Poller& poller, ClientPorts& ports, std::vector<std::shared_ptr<Link>>& links,
                           std::vector<UnixListener*>& listeners, ListenOptions options,
                           ListenerEvents& events)
    : poller_(poller),
      ports_(ports),
      links_(links),
      listeners_(listeners),
      options_(std::move(options)),
      events_(events),
      credential_(options_.credential) {
  listeners_.push_back(this);
}

UnixListener::~UnixListener() {
  std::erase(listeners_, this);
  membership_.reset();
  for (const auto& state : states_) state->stop();
  for (PendingLink& pending : pending_) {
    if (pending.socket) sendNotice(pending.takeSocket(), {Notice::Kind::kTryAgain});
  }
  if (joining_) poller_.forget(joining_.get());
  for (const ListeningSocket& listening : sockets_) poller_.forget(listening.socket.get());
  sockets_.clear();
  if (usesDirectory()) sweepDirectory(options_.directory);
}

bool UnixListener::usesDirectory() const {
  return !options_.directory.empty() && options_.path.empty() && isRoutable(options_.local);
}

Failure UnixListener::listen() {
  const std::string name = listenerName(options_);
  if (name.empty()) return systemFailure("stat");
  spare_ = openUnixSocket();
  Descriptor socket = openUnixSocket();
  if (!socket) return systemFailure("socket");
  Failure failure = listenOn(socket, name, options_.backlog);
  if (!failure) return servePort(std::move(socket), {});
  if (failure.error != EADDRINUSE || !options_.shared) return failure;
  return askToJoin(name) ? failure : Failure{};
}

Failure UnixListener::addSocket(Descriptor socket, Name name, Origin origin) {
  ListeningSocket& added = sockets_.emplace_back(*this, std::move(socket), name, origin);
  return poller_.watch(added.socket.get(), added) ? Failure{} : systemFailure("epoll_ctl");
}

Failure UnixListener::servePort(Descriptor local, Descriptor inDirectory) {
  if (Failure failure = addSocket(std::move(local), Name::kPort, Origin::kThisNamespace)) return failure;
  if (!usesDirectory()) return {};
  sweepDirectory(options_.directory);
  if (!inDirectory) {
    if (const Failure failure =
            listenOnFile(inDirectory, memberName(options_.directory, randomId()), options_.backlog)) {
      return unusableDirectory(options_.directory, failure);
    }
  }
  addressLinks_.emplace(poller_, options_, inDirectory);
  return addSocket(std::move(inDirectory), Name::kPort, Origin::kDirectory);
}

// The credential is worth as much as the port, so it is shown only to the same user.
Failure UnixListener::askToJoin(const std::string& name) {
  Descriptor socket = openUnixSocket();
  if (const int error = connectTo(socket, name)) return systemFailure("connect", error);
  if (!isOwnUser(socket)) return systemFailure("connect", EACCES);
  if (Failure failure = sendJoin(socket, options_.credential)) return failure;
  if (!poller_.watch(socket.get(), *this)) return systemFailure("epoll_ctl");
  joining_ = std::move(socket);
  return {};
}

// The group's answer.
void UnixListener::onReadable() {
  std::vector<Descriptor> passed;
  const Notice notice = receiveNotice(joining_, passed);
  poller_.forget(joining_.get());
  joining_ = {};
  passed.resize(kMaxPassedDescriptors);
  const bool admitted = notice.kind == Notice::Kind::kAdmitted && passed[1];
  if (!admitted || servePort(std::move(passed[1]), std::move(passed[2])) ||
      enterGroup(std::move(passed[0]))) {
    events_.onListenerLost();
  }
}

Failure UnixListener::enterGroup(Descriptor roster) {
  const uint64_t id = randomId();
  Descriptor local = openUnixSocket();
  Descriptor inDirectory;
  Failure failure = listenOn(local, memberName({}, id), options_.backlog);
  if (!failure && usesDirectory()) {
    failure = listenOnFile(inDirectory, memberName(options_.directory, id), options_.backlog);
  }
  if (failure) return failure;
  Opened<Membership> entered = Membership::enter(std::move(roster), id);
  if (!entered.value) return entered.failure;
  failure = addSocket(std::move(local), Name::kMember, Origin::kThisNamespace);
  if (!failure && inDirectory) failure = addSocket(std::move(inDirectory), Name::kMember, Origin::kDirectory);
  if (failure) return failure;
  membership_ = std::move(entered.value);
  // The clients so far know of no group, and would send all their connections here.
  for (const auto& state : states_) state->retire();
  return {};
}

void UnixListener::admit(const Descriptor& socket, const Descriptor& credential) {
  if (!credential_.isSharedBy(PortCredential(credential.get()), options_.local)) return;
  if (!membership_ && enterGroup({})) return;
  std::vector<int> passed{membership_->readOnlyRoster()};
  for (const ListeningSocket& listening : sockets_) {
    if (listening.name == Name::kPort) passed.push_back(listening.socket.get());
  }
  sendNotice(socket, {Notice::Kind::kAdmitted}, passed);
}

void UnixListener::openLink(PendingLink& pending, Descriptor socket, Descriptor memory) {
  Opened<Region> region = Region::adopt(std::move(memory));
  if (!region.value) return;
  const Origin origin = pending.via.origin;
  auto state = std::ranges::find_if(states_, [&](const auto& each) { return each->takesLinksFrom(origin); });
  if (state == states_.end()) {
    state = states_.insert(state, std::make_shared<ListenerState>(options_, events_, ports_, origin));
  }
  auto link = Link::open(poller_, std::move(socket), std::move(region.value), pending.user, *state);
  if (link) links_.push_back(std::move(link));
}

bool UnixListener::needsTrim() const {
  return !pending_.empty() || std::ranges::any_of(sockets_, &ListeningSocket::paused);
}

void UnixListener::trim() {
  for (PendingLink& pending : pending_) {
    if (++pending.trims > kGreetingTrims) pending.takeSocket();
  }
  pending_.remove_if([](const PendingLink& pending) { return !pending.socket; });
  if (!spare_) spare_ = openUnixSocket();
  for (ListeningSocket& listening : sockets_) {
    if (listening.paused) listening.paused = !poller_.watch(listening.socket.get(), listening);
  }
}

void UnixListener::ListeningSocket::onReadable() {
  for (int i = 0; i < kAcceptsPerTurn; i++) {
    if (listener.pending_.size() >= kMaxPendingLinks) return pause();
    Descriptor accepted = acceptFrom(socket);
    if (!accepted) return errno == EAGAIN || turnAwayOne() ? void() : pause();
    PeerUser user;
    if (const Failure failure = identifyPeer(accepted, user)) {
      if (isOutOfDescriptors(failure.error)) sendNotice(accepted, {Notice::Kind::kNoDescriptors});
      continue;
    }
    if (!user.isAllowed(listener.options_.allowUsers)) continue;

    PendingLink& pending = listener.pending_.emplace_back(*this, std::move(accepted), std::move(user));
    pending.onReadable();
    if (!pending.socket || !listener.poller_.watch(pending.socket.get(), pending))
      listener.pending_.pop_back();
  }
}

// Left in the queue, the client would wait, and then blame a timeout.
bool UnixListener::ListeningSocket::turnAwayOne() {
  if (!isOutOfDescriptors(errno) || !listener.spare_) return false;
  listener.spare_ = {};
  bool progressed = true;
  if (const Descriptor accepted = acceptFrom(socket)) {
    sendNotice(accepted, {Notice::Kind::kNoDescriptors});
  } else {
    progressed = errno == EAGAIN;
  }
  listener.spare_ = openUnixSocket();
  return progressed;
}

// A socket that stays readable would spin the loop.
void UnixListener::ListeningSocket::pause() {
  listener.poller_.forget(socket.get());
  paused = true;
}

void UnixListener::PendingLink::onReadable() {
  Descriptor passed;
  const GreetingStatus status = receiveGreeting(socket, passed);
  if (status == GreetingStatus::kPending) return;
  Descriptor own = takeSocket();
  UnixListener& listener = via.listener;
  if (status == GreetingStatus::kNoDescriptors) {
    sendNotice(own, {Notice::Kind::kNoDescriptors});
  } else if (status == GreetingStatus::kJoin) {
    if (user.isAllowed({}) && via.origin == Origin::kThisNamespace) listener.admit(own, passed);
  } else if (status == GreetingStatus::kClient && via.name == Name::kPort && listener.membership_) {
    const int roster = listener.membership_->readOnlyRoster();
    sendNotice(own, {Notice::Kind::kGroup, listener.membership_->countClient()}, std::span(&roster, 1));
  } else if (status != GreetingStatus::kInvalid) {
    listener.openLink(*this, std::move(own), std::move(passed));
  }
}

Descriptor UnixListener::PendingLink::takeSocket() {
  if (socket) via.listener.poller_.forget(socket.get());
  return std::move(socket);
}

}  // namespace sdp::shm
