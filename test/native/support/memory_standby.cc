#include "support/memory_standby.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace sdp::testing {

class MemoryLink final : public StandbyLink {
 public:
  MemoryLink(MemoryStandby& fabric, const Address& local, const Address& peer, const Secret& secret,
             StandbyEvents& events)
      : fabric(fabric), events(events), local_(local), peer_(peer), secret_(secret) {
    fabric.network_.links_.push_back(this);
  }
  ~MemoryLink() override {
    end(State::kEnded);
    std::erase(fabric.network_.links_, this);
  }

  State state() const override { return state_; }
  Address localAddress() const override { return local_; }
  Address peerAddress() const override { return peer_; }

  void connect() override {
    if (isCut()) return change(State::kLost);
    for (MemoryLink* link : fabric.network_.links_) {
      const bool expects = link->local_ == peer_ && link->peer_ == local_ && link->secret_ == secret_;
      if (expects && link->state_ == State::kReserved && fabric.network_.serversListen) other_ = link;
    }
    if (other_ == nullptr) return change(State::kRefused);
    other_->other_ = this;
    other_->change(State::kUp);
    change(State::kUp);
  }

  // The other end hears of it, unless that is kLost or no packet can pass.
  void end(State how) {
    if (MemoryLink* other = std::exchange(other_, nullptr)) {
      other->other_ = nullptr;
      if (how != State::kLost && !isCut()) other->end(how);
    }
    if (state_ == State::kUp) {
      fabric.network_.pairs.breakPairs(
          [&](const Address& local, const Address& peer) { return local == local_ && peer == peer_; },
          ECONNRESET);
    }
    if (state_ <= State::kUp) change(how);
  }

  MemoryStandby& fabric;
  StandbyEvents& events;
  bool changed = false;

 private:
  bool isCut() const { return fabric.network_.pairs.isCut(local_) || fabric.network_.pairs.isCut(peer_); }
  void change(State state) {
    state_ = state;
    changed = fabric.hasNews_ = true;
  }

  const Address local_;
  const Address peer_;
  const Secret secret_;
  MemoryLink* other_ = nullptr;
  State state_ = State::kReserved;
};

std::unique_ptr<MemoryStandby> StandbyNetwork::openFabric(const Address& host) {
  return std::make_unique<MemoryStandby>(*this, host);
}

void StandbyNetwork::setConditions(Conditions conditions) {
  conditions.anyPort = true;
  conditions.readDepth = 0;
  pairs.conditions = conditions;
}

void StandbyNetwork::resetLinks() {
  for (MemoryLink* link : links_) {
    if (link->state() == StandbyLink::State::kUp) link->end(StandbyLink::State::kReset);
  }
}

size_t StandbyNetwork::linksUp() const {
  return std::ranges::count(links_, StandbyLink::State::kUp, &MemoryLink::state) / 2;
}

Opened<StandbyLink> MemoryStandby::reserve(const Address& local, const Address& server, const Secret& secret,
                                           StandbyEvents& events) {
  Address own = local;
  own.port = 10000 + network_.reserved_++ % 10000;
  return expect(own, server, secret, events);
}

Opened<StandbyLink> MemoryStandby::expect(const Address& local, const Address& client, const Secret& secret,
                                          StandbyEvents& events) {
  return {.value = std::make_unique<MemoryLink>(*this, local, client, secret, events)};
}

Opened<QueuePair> MemoryStandby::dial(const DialOptions& options, QueuePairEvents& events) {
  const bool linked = std::ranges::any_of(network_.links_, [&](const MemoryLink* link) {
    return &link->fabric == this && link->state() == StandbyLink::State::kUp &&
           link->localAddress() == options.local && link->peerAddress() == options.peer;
  });
  if (!linked) return {.failure = {Cause::kNoRoute, EHOSTUNREACH}};
  return pairs_->dial(options, events);
}

bool MemoryStandby::poll() {
  const bool hadNews = std::exchange(hasNews_, false);
  for (size_t i = 0; hadNews && i < network_.links_.size(); i++) {
    MemoryLink& link = *network_.links_[i];
    if (&link.fabric == this && std::exchange(link.changed, false)) link.events.onLinkChanged();
  }
  return pairs_->poll() || hadNews;
}

void MemoryStandby::die(Death death) {
  pairs_->die(death);
  for (MemoryLink* link : network_.links_) {
    if (&link->fabric == this)
      link->end(death == Death::kVanished ? StandbyLink::State::kLost : StandbyLink::State::kEnded);
  }
}

}  // namespace sdp::testing
