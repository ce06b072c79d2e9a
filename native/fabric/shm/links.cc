#include "fabric/shm/links.h"

#include "fabric/os/random_id.h"

namespace sdp::shm {
namespace {

// A link is no longer polled after so many sleeps or busy rounds in which it had no news.
constexpr uint32_t kQuietPollsAllowed = 64;

}  // namespace

Links::Links(Budget& budget) : budget_(budget), processId_(randomId()) {}

Opened<Pair> Links::dial(const PeerProcess& peer, std::unique_ptr<ControlSocket>& meeting, uint64_t ticket,
                         Descriptor proof) {
  for (auto [entry, last] = links_.equal_range(peer); entry != last; ++entry) {
    if (entry->second->takesConnections()) return {entry->second->dial(ticket, std::move(proof))};
  }
  const auto link = std::make_shared<Link>(*this, peer);
  if (Failure failure = link->begin(meeting)) return {nullptr, std::move(failure)};
  add(link);
  return {link->dial(ticket, std::move(proof))};
}

Failure Links::accept(const PeerProcess& peer, std::unique_ptr<ControlSocket>& meeting,
                      ControlSocket::Received& first) {
  const auto link = std::make_shared<Link>(*this, peer);
  Failure failure = link->answer(meeting, first);
  if (!failure) add(link);
  return failure;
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

void Links::dropQuiet() {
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
