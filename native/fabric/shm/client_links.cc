#include "fabric/shm/client_links.h"

#include "fabric/os/system_failure.h"
#include "fabric/shm/rendezvous.h"

namespace sdp::shm {
namespace {

// A group is forgotten about when its unused links are.
constexpr uint32_t kGroupIdleTrims = 2;

Failure noListener() { return {Cause::kNoListener, ECONNREFUSED}; }
Failure dialAgain() { return {Cause::kBusy, ECONNREFUSED}; }

Failure checkUser(const PeerUser& user, const std::vector<uint32_t>& allowUsers) {
  return user.isAllowed(allowUsers) ? Failure{} : user.refusal();
}

}  // namespace

Failure ClientLinks::linkTo(std::span<const std::string> names, const std::vector<uint32_t>& allowUsers,
                            std::shared_ptr<Link>& link) {
  for (const std::string& name : names) {
    if (const auto group = groups_.find(name); group != groups_.end()) {
      Failure failure = linkToMember(group->second, allowUsers, link);
      if (failure.cause != Cause::kNoListener) return failure;
      groups_.erase(group);
    }
    link = find(name);
    if (link) return checkUser(link->peerUser(), allowUsers);
  }
  Failure refusal = noListener();
  for (const std::string& name : names) {
    Descriptor socket;
    PeerUser user;
    Failure failure = connect(name, allowUsers, socket, user);
    if (failure.cause == Cause::kNoListener) continue;
    if (failure.cause == Cause::kOtherUser) {
      refusal = std::move(failure);
      continue;
    }
    if (!failure) failure = open(name, std::move(socket), std::move(user), link);
    if (link) link->readRefusal = [this, name](const Descriptor& from) { return readNotice(name, from); };
    return failure;
  }
  return refusal;
}

std::shared_ptr<Link> ClientLinks::find(const std::string& name) const {
  const auto found = linkByName_.find(name);
  std::shared_ptr<Link> link = found == linkByName_.end() ? nullptr : found->second.lock();
  return link && link->reusable() ? link : nullptr;
}

Failure ClientLinks::connect(const std::string& name, const std::vector<uint32_t>& allowUsers,
                             Descriptor& socket, PeerUser& user) {
  if (!unconnected_) unconnected_ = openUnixSocket();
  if (!unconnected_) return systemFailure("socket");
  if (const int error = connectTo(unconnected_, name)) {
    if (error == EACCES) return {Cause::kBadDirectory, error, systemFailure(name.c_str(), error).detail};
    return error == EAGAIN ? Failure{Cause::kBusy, EAGAIN} : noListener();
  }
  socket = std::move(unconnected_);
  if (Failure unknown = identifyPeer(socket, user)) return unknown;
  return checkUser(user, allowUsers);
}

Failure ClientLinks::open(const std::string& name, Descriptor socket, PeerUser user,
                          std::shared_ptr<Link>& link) {
  Opened<Region> region = Region::create();
  if (!region.value) return region.failure;
  if (Failure unsent = sendGreeting(socket, region.value->descriptor())) {
    // The server closed the link unread.
    if (unsent.error != EPIPE && unsent.error != ECONNRESET) return unsent;
  }
  link = Link::open(poller_, std::move(socket), std::move(region.value), std::move(user), nullptr);
  if (!link) return systemFailure("epoll_ctl");
  links_.push_back(link);
  linkByName_[name] = link;
  return {};
}

// The next in turn, passing over those that have left a request unanswered unless all have.
Failure ClientLinks::linkToMember(Group& group, const std::vector<uint32_t>& allowUsers,
                                  std::shared_ptr<Link>& link) {
  group.idleTrims = 0;
  std::vector<Roster::Member> members = group.roster.members();
  std::erase_if(members, [&](const Roster::Member& member) { return group.unreachable.contains(member.id); });
  Failure failure = noListener();
  for (size_t tried = 0; tried < members.size() && (!link || link->stalled()); tried++) {
    const Roster::Member& member = members[group.turn++ % members.size()];
    if (auto found = find(memberName(group.directory, member.id))) {
      link = std::move(found);
    } else if (Failure unopened = openToMember(group, member, allowUsers, link);
               unopened && unopened.cause != Cause::kNoListener) {
      failure = std::move(unopened);
    }
  }
  return link ? checkUser(link->peerUser(), allowUsers) : failure;
}

Failure ClientLinks::openToMember(Group& group, const Roster::Member& member,
                                  const std::vector<uint32_t>& allowUsers, std::shared_ptr<Link>& link) {
  const std::string name = memberName(group.directory, member.id);
  Descriptor socket;
  PeerUser user;
  Failure failure = connect(name, allowUsers, socket, user);
  if (failure.cause == Cause::kNoListener || !group.roster.isAlive(member)) {
    if (group.unreachable.size() > kMaxMembers) group.unreachable.clear();
    group.unreachable.insert(member.id);
    return noListener();
  }
  if (!failure) failure = open(name, std::move(socket), std::move(user), link);
  if (failure) return failure;
  // Whatever keeps this member from answering, another may.
  link->readRefusal = [](const Descriptor& from) {
    std::vector<Descriptor> passed;
    const Notice::Kind kind = receiveNotice(from, passed).kind;
    if (kind == Notice::Kind::kNoDescriptors) return Failure{Cause::kServerDescriptors, ECONNREFUSED};
    return kind == Notice::Kind::kNone ? Failure{} : dialAgain();
  };
  return {};
}

Failure ClientLinks::readNotice(const std::string& name, const Descriptor& socket) {
  std::vector<Descriptor> passed;
  const Notice notice = receiveNotice(socket, passed);
  switch (notice.kind) {
    case Notice::Kind::kGroup: {
      if (passed.empty()) return systemFailure("recvmsg", EMFILE);
      std::string directory = name.starts_with('/') ? name.substr(0, name.rfind('/')) : "";
      groups_.insert_or_assign(name, Group{Roster(std::move(passed[0])), notice.value, std::move(directory)});
      return dialAgain();
    }
    case Notice::Kind::kTryAgain: return dialAgain();
    case Notice::Kind::kNoDescriptors: return {Cause::kServerDescriptors, ECONNREFUSED};
    default: return {};
  }
}

void ClientLinks::forgetClosed() {
  std::erase_if(linkByName_, [](const auto& entry) { return entry.second.expired(); });
}

void ClientLinks::trim() {
  for (auto& [name, group] : groups_) group.idleTrims++;
  std::erase_if(groups_, [](const auto& entry) { return entry.second.idleTrims > kGroupIdleTrims; });
}

}  // namespace sdp::shm
