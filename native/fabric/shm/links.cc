#include "fabric/shm/links.h"

#include <unistd.h>

#include "fabric/os/random_id.h"

namespace sdp::shm {
namespace {

// A link is no longer polled after so many sleeps or busy rounds in which it had no news.
constexpr uint32_t kQuietPollsAllowed = 64;
// A peer may have this much memory, however little that leaves for others.
constexpr uint64_t kAssuredForStreams = 8 << 20;
constexpr uint64_t kAssuredForGrowth = 4 << 20;
// About what the budget counts for a stream's first buffers.
constexpr uint64_t kStreamSize = 16 << 10;

}  // namespace

Links::Links(Budget& budget) : budget_(budget), processId_(randomId()) {}

Opened<Pair> Links::dial(const PeerProcess& peer, std::unique_ptr<ControlSocket>& meeting, uint64_t ticket,
                         Descriptor proof) {
  if (Link* link = linkWithRoom(peer)) {
    if (!mayOpenStream(peer)) return {nullptr, {Cause::kMemoryLimit, ENOBUFS, "this peer has its share"}};
    return {link->dial(ticket, std::move(proof))};
  }
  const auto link = std::make_shared<Link>(*this, peer, layoutOfNextLink(peer));
  if (Failure failure = link->begin(meeting)) return {nullptr, std::move(failure)};
  add(link);
  return {link->dial(ticket, std::move(proof))};
}

Failure Links::accept(const PeerProcess& peer, std::unique_ptr<ControlSocket>& meeting,
                      ControlSocket::Received& first) {
  const Layout layout{.scale = first.message.to};
  if (layout.scale > Layout::kMaxScale) return {Cause::kProtocol, EPROTO, "a link that is too large"};
  const auto link = std::make_shared<Link>(*this, peer, layout);
  Failure failure = link->answer(meeting, first);
  if (!failure) add(link);
  return failure;
}

Link* Links::linkWithRoom(const PeerProcess& peer) const {
  for (auto [entry, last] = links_.equal_range(peer); entry != last; ++entry) {
    if (entry->second->takesConnections()) return entry->second.get();
  }
  return nullptr;
}

// Only full links call for a larger one. Another may just be slow to take its control messages.
Layout Links::layoutOfNextLink(const PeerProcess& peer) const {
  Layout layout;
  for (auto [entry, last] = links_.equal_range(peer); entry != last; ++entry) {
    if (!entry->second->isFull()) return {};
    layout.scale = std::clamp(entry->second->layout().scale + 1, layout.scale, Layout::kMaxScale);
  }
  return layout;
}

uint64_t Links::sumOver(const PeerProcess& peer, uint64_t (*measure)(Link&)) const {
  const bool isWholeUser = peer.uid != geteuid();
  uint64_t sum = 0;
  for (auto entry = links_.lower_bound({peer.uid, isWholeUser ? 0 : peer.pid});
       entry != links_.end() && entry->first.uid == peer.uid && (isWholeUser || entry->first.pid == peer.pid);
       ++entry)
    sum += measure(*entry->second);
  return sum;
}

uint64_t Links::descriptorsOf(const PeerProcess& peer) const {
  return sumOver(peer, [](Link& link) -> uint64_t { return link.descriptorCount(); });
}

bool Links::mayOpenStream(const PeerProcess& peer, uint64_t sizeOfNewLink) const {
  const uint64_t held = sumOver(
      peer, [](Link& link) { return link.layout().sizeOfBothSides() + link.streamCount() * kStreamSize; });
  return isWithinShare(held + sizeOfNewLink, budget_.bytes + sizeOfNewLink, budget_.memoryLimit,
                       kAssuredForStreams);
}

bool Links::mayGrow(const PeerProcess& peer, uint64_t size) const {
  const uint64_t held = sumOver(peer, [](Link& link) { return link.memory().grown(); });
  return isWithinShare(held + size, budget_.bytes + size, budget_.growthLimit(), kAssuredForGrowth);
}

void Links::closeUnused() {
  for (const auto& [peer, link] : links_) link->closeIfUnused();
  dropClosed();
}

void Links::add(const std::shared_ptr<Link>& link) {
  links_.emplace(link->peer(), link);
  onActive(*link);
  requestTrim();
}

// A pair that nobody takes rejects its request as it goes.
void Links::onRequest(uint64_t ticket, Request request) {
  if (auto expected = tickets_.extract(ticket)) expected.mapped()->onRequest(std::move(request));
}

void Links::onRefusal(uint64_t ticket, Cause cause) {
  if (auto expected = tickets_.extract(ticket)) expected.mapped()->onRefusal(cause);
}

void Links::onActive(Link& link) {
  link.quietPolls_ = 0;
  if (!std::exchange(link.polled_, true)) polled_.push_back(&link);
}

void Links::dropClosed() {
  anyClosed_ = false;
  std::erase_if(polled_, [](const Link* link) { return link->closed(); });
  std::erase_if(links_, [](const auto& entry) { return entry.second->closed(); });
}

bool Links::poll() {
  if (anyClosed_) dropClosed();
  bool any = false;
  for (Link* link : polled_) any |= link->poll();
  if (any) dropQuiet();
  return any;
}

bool Links::arm() {
  bool armed = true;
  for (Link* link : polled_) armed &= link->arm();
  if (armed) dropQuiet();
  return armed;
}

[[gnu::hot]] void Links::dropQuiet() {
  std::erase_if(polled_, [](Link* link) {
    link->polled_ = ++link->quietPolls_ <= kQuietPollsAllowed || !link->arm();
    return !link->polled_;
  });
}

void Links::trim() {
  bool wanted = false;
  for (const auto& [peer, link] : links_) {
    link->trim();
    wanted |= link->needsTrim();
  }
  trimWanted_ = wanted;
  dropClosed();
}

}  // namespace sdp::shm
