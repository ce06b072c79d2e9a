#include "hooks/epoll_set.h"

#include "fabric/os/peer_socket.h"
#include "hooks/children.h"

#include <sys/eventfd.h>

#include "hooks/access.h"

namespace sdp::hooks {
namespace {

// No address has this in its upper half. The lower half is the descriptor.
constexpr uint64_t kTag = uint64_t{0xa5d95d90} << 32;
constexpr uint32_t kFlags = EPOLLET | EPOLLONESHOT | EPOLLWAKEUP;
constexpr uint32_t kAlways = EPOLLERR | EPOLLHUP;
constexpr uint32_t kInput = EPOLLIN | EPOLLRDNORM;

uint32_t wantedBy(const EpollSet::Member& member) {
  return member.isAdded && member.isArmed ? (member.event.events & ~kFlags) | kAlways : 0;
}

bool isEdgeTriggered(const EpollSet::Member& member) { return (member.event.events & EPOLLET) != 0; }

}  // namespace

bool recordRegistration(Slot& slot, int epoll, int operation, const epoll_event* event) {
  for (const int wanted : {epoll, -1}) {
    for (Slot::Registration& each : slot.registrations) {
      if (int seen = wanted;
          !each.epoll.compare_exchange_strong(seen, operation == EPOLL_CTL_DEL ? -1 : epoll))
        continue;
      if (operation == EPOLL_CTL_DEL) return true;
      each.events = event->events;
      each.data = event->data.u64;
      return true;
    }
  }
  return operation == EPOLL_CTL_DEL;
}

EpollSet& EpollSet::of(int epoll) {
  Slot& slot = *table.find(epoll);
  if (slot.set == nullptr) slot.set = new EpollSet(epoll);
  return *slot.set;
}

std::vector<int> EpollSet::membersOf(Slot& slot) {
  if (slot.set == nullptr) return {};
  const sockets::Lock lock(sockets::Process::get()->engine());
  std::vector<int> members;
  if (const EpollSet* set = slot.set) {
    for (const auto& [fd, member] : set->members_) members.push_back(fd);
  }
  return members;
}

// The object stays, since hasMembers() reads it with no lock. The next set with that number takes it over.
void EpollSet::close(Slot& slot) {
  if (slot.set == nullptr) return;
  const sockets::Lock lock(sockets::Process::get()->engine());
  EpollSet& set = *slot.set;
  while (!set.members_.empty()) set.release(set.members_.begin()->second, true);
  set.restoreAllDisarmed();
  set.wakeUp_ = {};
}

void EpollSet::beforeFork() {
  table.forEach([](int, const Slot& slot) {
    if (slot.kind != Slot::Kind::kEpoll || isInherited(slot) || slot.set == nullptr) return;
    const sockets::Lock lock(sockets::Process::get()->engine());
    slot.set.load()->restoreAllDisarmed();
  });
}

void EpollSet::restoreAllDisarmed() {
  while (!disarmed_.empty()) restoreDisarmed(disarmed_.begin()->first);
}

void EpollSet::beforeControl(Slot& slot, int fd) {
  EpollSet* set = slot.set;
  if (set == nullptr || !set->hasDisarmed_) return;
  const sockets::Lock lock(sockets::Process::get()->engine());
  set->restoreDisarmed(fd);
}

void EpollSet::restoreDisarmed(int fd) {
  if (auto entry = disarmed_.extract(fd); entry && entry.mapped().inode == inodeOf(fd))
    epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &entry.mapped().event);
  hasDisarmed_ = !disarmed_.empty();
}

void EpollSet::onLibcCallsEnded(Slot& slot) {
  if (!hasMembers(slot)) return;
  const sockets::Lock lock(sockets::Process::get()->engine());
  EpollSet& set = *slot.set;
  if (!set.wakeUp_ || slot.callers > 0) return;
  set.tellKernel(EPOLL_CTL_DEL, set.wakeUp_.get(), 0);
  set.wakeUp_ = {};
}

bool EpollSet::tellKernel(int operation, int fd, uint32_t events) const {
  epoll_event event{.events = events, .data = {.u64 = kTag | static_cast<uint32_t>(fd)}};
  return epoll_ctl(epoll_, operation, fd, &event) == 0;
}

EpollSet::Member& EpollSet::add(TrackedSocket& socket) {
  Member& member = members_[socket.descriptor()] = {.set = this, .socket = &socket};
  socket.memberships().push_back(&member);
  memberCount_++;
  if (table.find(epoll_)->callers > 0 && !wakeUp_) {
    wakeUp_ = Descriptor(eventfd(1, EFD_CLOEXEC));
    tellKernel(EPOLL_CTL_ADD, wakeUp_.get(), EPOLLIN);
  }
  return member;
}

void EpollSet::adopt(int epoll, TrackedSocket& socket, const epoll_event& event) {
  EpollSet& set = of(epoll);
  set.restoreDisarmed(socket.descriptor());
  // It fails if that set has been closed since, and another has its number.
  if (!set.tellKernel(EPOLL_CTL_MOD, socket.descriptor(), event.events & ~EPOLLONESHOT)) return;
  Member& member = set.add(socket);
  member.event = event;
  member.inKernel = event.events & ~EPOLLONESHOT;
  member.isAdded = true;
  member.isArmed = (event.events & EPOLLONESHOT) == 0;
  set.review(member);
}

int EpollSet::control(int epoll, int operation, TrackedSocket& socket, const epoll_event* event) {
  EpollSet& set = of(epoll);
  const auto found = std::ranges::find(socket.memberships(), &set, &Member::set);
  Member* member = found != socket.memberships().end() ? *found : nullptr;
  const bool isAdded = member != nullptr && member->isAdded;
  if (isAdded == (operation == EPOLL_CTL_ADD)) return isAdded ? -EEXIST : -ENOENT;
  if (member == nullptr) {
    if (!set.tellKernel(EPOLL_CTL_ADD, socket.descriptor(), event->events & ~EPOLLONESHOT)) return -errno;
    member = &set.add(socket);
    member->inKernel = event->events & ~EPOLLONESHOT;
  } else {
    member->mustRearm = operation != EPOLL_CTL_DEL && (event->events & EPOLLET) != 0;
  }
  member->isAdded = member->isArmed = member->hasEdge = operation != EPOLL_CTL_DEL;
  if (member->isAdded) member->event = *event;
  set.review(*member);
  return 0;
}

void EpollSet::takeOutOfKernel(Member& member) {
  if (std::exchange(member.inKernel, std::nullopt)) tellKernel(EPOLL_CTL_DEL, member.socket->descriptor(), 0);
}

void EpollSet::release(Member& member, bool isClosing) {
  const int fd = member.socket->descriptor();
  const bool stays = member.isAdded && !isClosing;
  if (stays && member.isArmed) {
    epoll_ctl(epoll_, member.inKernel ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &member.event);
  } else {
    takeOutOfKernel(member);
  }
  if (stays) recordRegistration(*table.find(fd), epoll_, EPOLL_CTL_ADD, &member.event);
  if (stays && !member.isArmed) {
    disarmed_[fd] = {{member.event.events & kFlags, member.event.data}, inodeOf(fd)};
    hasDisarmed_ = true;
    if (isHeldByChild(*table.find(fd))) restoreDisarmed(fd);
  }
  std::erase(member.socket->memberships(), &member);
  if (member.isListed) std::erase(listed_, &member);
  members_.erase(fd);
  if (--memberCount_ > 0 || !wakeUp_) return;
  tellKernel(EPOLL_CTL_DEL, wakeUp_.get(), 0);
  wakeUp_ = {};
}

[[gnu::hot]] void EpollSet::review(Member& member) {
  if (!std::exchange(member.isListed, true)) listed_.push_back(&member);
  if (isWatched() && look(member) != 0) wakeAllWatchers();
}

void EpollSet::setInKernel(Member& member, uint32_t events) {
  member.mustRearm = false;
  if (wantedBy(member) == 0) return takeOutOfKernel(member);
  events |= member.event.events & EPOLLET;
  tellKernel(member.inKernel ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, member.socket->descriptor(), events);
  member.inKernel = events;
}

// Returns the events that are due without the kernel, and makes sure that it would report the others.
[[gnu::hot]] uint32_t EpollSet::look(Member& member) {
  const uint32_t wanted = wantedBy(member);
  if (wanted == 0) return 0;
  const Events events = member.socket->events(wanted);
  const uint32_t ready = events.ready & wanted;
  uint32_t needed = wanted & ~events.withheld & ~kAlways;
  if (isEdgeTriggered(member)) {
    const uint64_t arrivals = member.socket->arrivals();
    const bool isNew = std::exchange(member.arrivals, arrivals) != arrivals;
    const bool hasArrival = isNew && (ready & kInput) != 0;
    // Bytes that wait behind some of the kernel's are an edge too, which only the kernel can report.
    const bool isBehindKernel = member.socket->stream().divertedUnread() > 0 && (events.ready & kInput) == 0;
    // The kernel may not have seen the call that stalled, and then owes no edge.
    const bool hasStalled = std::exchange(member.stalls, member.socket->stalls()) != member.socket->stalls();
    if (hasStalled) member.wasReady = 0;
    member.mustRearm = member.mustRearm || hasStalled || (isNew && isBehindKernel);
    member.hasEdge = ready != 0 && (member.hasEdge || hasArrival || (ready & ~member.wasReady) != 0);
    member.wasReady = ready;
  } else {
    needed &= ~ready;
  }
  const bool lacks = !member.inKernel || (needed & ~*member.inKernel) != 0 ||
                     ((*member.inKernel ^ member.event.events) & EPOLLET) != 0;
  if (lacks || member.mustRearm)
    setInKernel(member, needed | (member.inKernel.value_or(0) & kInput & ~events.withheld));
  return isEdgeTriggered(member) && !member.hasEdge ? 0 : ready;
}

[[gnu::hot]] Pollable::Events EpollSet::events(uint32_t /*wanted*/) {
  std::erase_if(listed_, [&](Member* member) {
    member->due = look(*member);
    return !(member->isListed = member->due != 0);
  });
  return {.ready = listed_.empty() ? 0 : kInput};
}

void EpollSet::onReported(Member& member) {
  member.hasEdge = false;
  if ((member.event.events & EPOLLONESHOT) != 0) member.isArmed = false;
}

[[gnu::hot]] int EpollSet::collect(std::span<epoll_event> events, int count) {
  const uint64_t pass = ++pass_;
  this->events(kInput);
  int kept = 0;
  for (const epoll_event event : events.first(count)) {
    if ((event.data.u64 ^ kTag) >> 32 != 0) {
      events[kept++] = event;
      continue;
    }
    const auto found = members_.find(static_cast<int>(event.data.u64 & UINT32_MAX));
    if (found == members_.end()) continue;
    Member& member = found->second;
    const uint32_t confirmed = member.socket->confirm(event.events);
    const Events own = member.socket->events(wantedBy(member));
    const uint32_t wanted = wantedBy(member) & ~own.withheld;
    // Otherwise the kernel would report it again at once, and the program would never sleep.
    if ((event.events & ~wanted) != 0) setInKernel(member, wanted & ~kAlways);
    if ((confirmed & wanted) == 0) continue;
    member.pass = pass;
    events[kept++] = {(confirmed | own.ready) & wanted, member.event.data};
    onReported(member);
  }
  auto next = listed_.begin();
  for (; next != listed_.end() && kept < std::ssize(events); ++next) {
    Member& member = **next;
    if (member.pass == pass || member.due == 0) continue;
    events[kept++] = {member.due, member.event.data};
    onReported(member);
  }
  // Those that found no room come first the next time.
  std::rotate(listed_.begin(), next, listed_.end());
  return kept;
}

}  // namespace sdp::hooks
