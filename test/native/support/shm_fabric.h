#pragma once

#include <sys/socket.h>

#include "fabric/shm/links.h"
#include "support/require.h"

namespace sdp::testing {

inline std::array<Descriptor, 2> openSocketPair(int type) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) == 0, "socketpair works");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

// Makes a Fabric of one process's shm::Links. It has no addresses: every dial goes to the fabric that has the
// other end of `meeting`, over the one link that they make.
class ShmFabric final : public Fabric, private shm::Links::Acceptor {
 public:
  ShmFabric(Budget& budget, Descriptor meeting) : links_(budget) {
    require(both_.watch(control_.descriptor(), ignored_) &&
                both_.watch(links_.doorbells().descriptor(), ignored_),
            "the fabric's descriptors can be watched");
    links_.expect(kTicket, *this);
    meet(std::move(meeting));
  }

  // A SOCK_SEQPACKET socket, for the next link that is needed.
  void meet(Descriptor meeting) {
    meeting_ = std::make_unique<shm::ControlSocket>(control_, std::move(meeting));
    require(meeting_->setWatcher(ignored_), "the meeting can be watched");
  }
  Opened<shm::Pair> openPair() {
    // Links::dial() needs a meeting whenever it has no link that takes connections. This one has nobody
    // there.
    if (!meeting_) meet(std::move(openSocketPair(SOCK_SEQPACKET)[0]));
    return links_.dial({}, meeting_, kTicket, {});
  }

  Opened<QueuePair> dial(const DialOptions& /*options*/, QueuePairEvents& events) override {
    auto [pair, failure] = openPair();
    if (!pair) return {nullptr, failure};
    pair->setEvents(events);
    unrouted_.push_back(&events);
    return {std::move(pair)};
  }
  Opened<Listener> listen(const ListenOptions& /*options*/, ListenerEvents& events) override {
    return {std::make_unique<Listening>(listener_ = &events)};
  }

  bool poll() override {
    const bool routed = !unrouted_.empty();
    for (QueuePairEvents* events : std::exchange(unrouted_, {})) events->onRouted();
    return links_.poll() || routed;
  }
  bool arm() override { return unrouted_.empty() && links_.arm(); }
  int descriptor() const override { return both_.descriptor(); }
  void onReadable() override {
    auto first = meeting_ ? meeting_->receive() : std::nullopt;
    if (first ? bool(links_.accept({}, meeting_, *first)) : meeting_ && meeting_->closed()) meeting_.reset();
    control_.dispatch();
    links_.doorbells().dispatch();
    links_.poll();
  }
  bool needsTrim() const override { return links_.needsTrim(); }
  void trim() override { links_.trim(); }

 private:
  static constexpr uint64_t kTicket = 1;

  struct Ignored final : Poller::Watcher {
    void onReadable() override {}
  };
  struct Listening final : Listener {
    explicit Listening(ListenerEvents*& events) : events(events) {}
    ~Listening() override { events = nullptr; }
    ListenerEvents*& events;
  };

  void onRequest(shm::Links::Request request) override {
    links_.expect(kTicket, *this);
    if (listener_ != nullptr) listener_->onRequest(std::move(request.pair), request.hello);
  }

  Ignored ignored_;
  Poller control_;
  Poller both_;
  shm::Links links_;
  std::unique_ptr<shm::ControlSocket> meeting_;
  std::vector<QueuePairEvents*> unrouted_;
  ListenerEvents* listener_ = nullptr;
};

}  // namespace sdp::testing
