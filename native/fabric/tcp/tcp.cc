#include "fabric/tcp/tcp.h"

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/tcp/link.h"

namespace sdp::tcp {
namespace {

class ResumeListener final : public Listener {
 public:
  ResumeListener(FabricState& fabric, ListenerEvents& events) : state_(fabric) { state_.listener = &events; }
  ~ResumeListener() override { state_.listener = nullptr; }

 private:
  FabricState& state_;
};

class TcpFabric final : public StandbyFabric {
 public:
  Opened<StandbyLink> reserve(const Address& local, const Address& server, const Secret& secret,
                              StandbyEvents& events) override {
    Descriptor socket(openTcpSocket(local.family));
    if (!socket) return {.failure = systemFailure("socket")};
    Address anyPort = local;
    anyPort.port = 0;
    const std::optional<Address> bound = bindTo(socket.get(), anyPort) ? nameOf(socket.get()) : std::nullopt;
    if (!bound) return {.failure = systemFailure("bind")};
    const Link::Parameters parameters{Side::kClient, *bound, server, secret};
    return {std::make_unique<Link>(state_, abandoned_, parameters, events, std::move(socket))};
  }

  Opened<StandbyLink> expect(const Address& local, const Address& client, const Secret& secret,
                             StandbyEvents& events) override {
    const Link::Parameters parameters{Side::kServer, local, client, secret};
    auto link = std::make_unique<Link>(state_, abandoned_, parameters, events);
    if (Failure failure = link->expect()) return {.failure = std::move(failure)};
    return {std::move(link)};
  }

  bool claim(int socket) override { return handOver_.deliver(socket); }

  Opened<QueuePair> dial(const DialOptions& options, QueuePairEvents& events) override {
    const auto found = state_.links.find({options.local, options.peer});
    if (found != state_.links.end()) return {found->second->dial(events)};
    return {.failure = {Cause::kNoRoute, EHOSTUNREACH, "no standby link leads there"}};
  }

  Opened<Listener> listen(const ListenOptions& /*options*/, ListenerEvents& /*events*/) override {
    return {.failure = systemFailure("listen", EOPNOTSUPP)};
  }

  Opened<Listener> listenForResume(ListenerEvents& events) override {
    if (state_.listener != nullptr) return {.failure = systemFailure("listen", EADDRINUSE)};
    return {std::make_unique<ResumeListener>(state_, events)};
  }

  // The engine asks needsTrim() only after a round that found work, so that counts as work.
  bool poll() override {
    const bool ran = state_.scheduler.run();
    return std::exchange(state_.stallChecksBegan, false) || ran;
  }
  bool arm() override { return state_.scheduler.ready.empty() && !state_.stallChecksBegan; }
  int descriptor() const override { return state_.scheduler.poller.descriptor(); }
  void onReadable() override {
    state_.scheduler.poller.dispatch();
    state_.scheduler.run();
  }

  bool needsTrim() const override { return !state_.mayStall.empty(); }
  void trim() override { state_.mayStall.forEach(std::mem_fn(&Multiplexer::checkForStall)); }

 private:
  HandOverSender handOver_;
  FabricState state_;
  AbandonedReservations abandoned_{state_.scheduler};
};

}  // namespace

Opened<StandbyFabric> openFabric() {
  auto fabric = std::make_unique<TcpFabric>();
  if (fabric->descriptor() < 0) return {.failure = systemFailure("epoll_create1")};
  return {std::move(fabric)};
}

}  // namespace sdp::tcp
