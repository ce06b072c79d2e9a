#include "support/memory_fabric.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "support/memory_pair.h"

namespace sdp::testing {

MemoryNetwork::MemoryNetwork(uint64_t seed) : random_(seed) {}

MemoryNetwork::~MemoryNetwork() { requests_.clear(); }

std::unique_ptr<MemoryFabric> MemoryNetwork::openFabric(const Address& host) {
  return std::make_unique<MemoryFabric>(*this, host);
}

bool MemoryNetwork::step() {
  const size_t count = pairs_.size() + requests_.size();
  size_t at = random_.below(count);
  for (size_t tried = 0; tried < count; tried++, at = at + 1 == count ? 0 : at + 1) {
    if (at >= pairs_.size()) {
      deliverRequest(at - pairs_.size());
      return true;
    }
    uint32_t moves = pairs_[at]->moves();
    if (moves == 0) continue;
    for (uint32_t skip = random_.below(std::popcount(moves)); skip > 0; skip--) moves &= moves - 1;
    pairs_[at]->move(static_cast<MemoryPair::Move>(moves & -moves));
    return true;
  }
  return false;
}

void MemoryNetwork::cut(const Address& host) {
  if (!isCut(host)) cut_.push_back(host);
}

void MemoryNetwork::mend(const Address& host) {
  std::erase_if(cut_, [&](const Address& address) { return address.sameHost(host); });
}

bool MemoryNetwork::isCut(const Address& host) const {
  return std::ranges::any_of(cut_, [&](const Address& address) { return address.sameHost(host); });
}

void MemoryNetwork::breakPairs(const std::function<bool(const Address&, const Address&)>& matches,
                               int error) {
  for (MemoryPair* pair : pairs_) {
    if (matches(pair->local_, pair->remote_)) pair->breakWith({Cause::kBroken, error});
  }
}

bool MemoryNetwork::callFails() {
  const uint64_t call = ++totals_.fallibleCalls;
  const bool fails = (call >= conditions.failFrom && call <= conditions.failThrough) ||
                     random_.percent(conditions.failPercent);
  totals_.failedCalls += fails;
  return fails;
}

MemoryFabric* MemoryNetwork::hostOf(const Address& destination, MemoryFabric& from) const {
  if (destination.isLoopback()) return &from;
  const auto found = std::ranges::find_if(fabrics_, [&](auto* f) { return f->has(destination); });
  return found == fabrics_.end() ? nullptr : *found;
}

void MemoryNetwork::deliverRequest(size_t index) {
  std::unique_ptr<MemoryPair> request = std::move(requests_[index]);
  requests_.erase(requests_.begin() + static_cast<ptrdiff_t>(index));
  const Address& to = request->local_;
  const Address& host = to.isLoopback() && request->peer_ ? request->peer_->fabric_->host_ : to;
  const bool silent =
      std::ranges::any_of(fabrics_, [&](auto* f) { return f->has(host) && f->death_ == Death::kVanished; });
  if (silent || request->pathCut() || random_.percent(conditions.lostRequestPercent)) {
    request->leave(Death::kVanished);
    return;
  }
  for (const MemoryListener* listener : listeners_) {
    MemoryFabric& fabric = listener->fabric;
    if (fabric.death_ || !fabric.has(host) || !listener->takes(to)) continue;
    request->arrive(*listener);
    fabric.requests_.push_back(std::move(request));
    fabric.wake();
    return;
  }
}

MemoryListener::MemoryListener(MemoryFabric& fabric, ListenOptions options, ListenerEvents& events)
    : fabric(fabric), options(options), events(events) {
  fabric.network_.listeners_.push_back(this);
  fabric.network_.counts_.listeners++;
}

MemoryListener::~MemoryListener() {
  MemoryNetwork& network = fabric.network_;
  if (fabric.raising_) network.violations_.push_back({Rule::kCallOrder, "a handler destroyed a listener"});
  std::erase(network.listeners_, this);
  network.counts_.listeners--;
}

bool MemoryListener::takes(const Address& destination) const {
  return options.local.port == destination.port && options.covers(destination);
}

std::vector<Address> MemoryListener::addresses() const {
  std::vector<Address> all = fabric.others_;
  all.push_back(fabric.host_);
  return all;
}

MemoryFabric::MemoryFabric(MemoryNetwork& network, const Address& host) : network_(network), host_(host) {
  network_.fabrics_.push_back(this);
}

MemoryFabric::~MemoryFabric() {
  requests_.clear();
  if (!pairs_.empty() ||
      std::ranges::any_of(network_.listeners_, [&](auto* l) { return &l->fabric == this; }))
    network_.violations_.push_back({Rule::kLeak, "a queue pair or listener outlived its fabric"});
  std::erase(network_.fabrics_, this);
}

bool MemoryFabric::has(const Address& address) const {
  return host_.sameHost(address) ||
         std::ranges::any_of(others_, [&](const Address& own) { return own.sameHost(address); });
}

Address MemoryFabric::sourceFor(const Address& destination) const {
  if (destination.isLoopback()) return Address::loopback(destination.family);
  const auto found = std::ranges::find_if(others_, [&](const Address& own) {
    return own.ip[12] == destination.ip[12] && own.ip[13] == destination.ip[13];
  });
  return found == others_.end() ? host_ : *found;
}

Opened<QueuePair> MemoryFabric::dial(const DialOptions& options, QueuePairEvents& events) {
  if (network_.callFails()) return {.failure = {Cause::kSystem, EMFILE, "dial: made to fail"}};
  if (!network_.hostOf(options.peer, *this)) return {.failure = {Cause::kNoRoute, EHOSTUNREACH}};
  Address local = options.local;
  if (local.isWildcard()) local = sourceFor(options.peer);
  local.port = options.local.port != 0 ? options.local.port : 32768 + network_.dials_++ % 28232;
  return {.value = std::make_unique<MemoryPair>(*this, options, local, events)};
}

Opened<Listener> MemoryFabric::listen(const ListenOptions& options, ListenerEvents& events) {
  if (options.local.port == 0) network_.violations_.push_back({Rule::kCallOrder, "listen on port 0"});
  if (network_.callFails()) return {.failure = {Cause::kSystem, EMFILE, "listen: made to fail"}};
  for (const MemoryListener* other : network_.listeners_) {
    const bool rival = !other->fabric.death_ && other->fabric.host_.sameHost(host_) &&
                       other->options.local.port == options.local.port;
    if (rival && (other->options.covers(options.local) || options.covers(other->options.local)))
      return {.failure = {Cause::kSystem, EADDRINUSE, "listen: address in use"}};
  }
  return {.value = std::make_unique<MemoryListener>(*this, options, events)};
}

Opened<Listener> MemoryFabric::listenForResume(ListenerEvents& events) {
  const auto port = static_cast<uint16_t>(20000 + network_.resumeListeners_++ % 10000);
  return listen({.local = {.family = Family::kIpv6, .port = port}}, events);
}

bool MemoryFabric::raiseRequest() {
  if (requests_.empty()) return false;
  std::unique_ptr<MemoryPair> request = std::move(requests_.front());
  requests_.erase(requests_.begin());
  justHanded_ = request.get();
  for (const MemoryListener* listener : network_.listeners_) {
    const Address& to = request->local_;
    if (&listener->fabric != this || !listener->takes(to)) continue;
    const std::vector<std::byte> data = std::exchange(request->privateData_, {});
    listener->events.onRequest(std::move(request), data);
    break;
  }
  request.reset();
  justHanded_ = nullptr;
  return true;
}

bool MemoryFabric::poll() {
  if (raising_) network_.violations_.push_back({Rule::kCallOrder, "a handler polled"});
  if (death_ || raising_) return false;
  raising_ = true;
  bool any = raiseRequest();
  // By index: a handler may dial, which adds a queue pair.
  const size_t count = pairs_.size();
  const size_t first = network_.conditions.delayed ? network_.random_.below(count) : 0;
  for (size_t i = first; i < pairs_.size(); i++) any |= pairs_[i]->raise();
  for (size_t i = 0; i < std::min(first, pairs_.size()); i++) any |= pairs_[i]->raise();
  raising_ = false;
  return any;
}

bool MemoryFabric::hasEvents() const {
  if (death_) return false;
  return !requests_.empty() || std::ranges::any_of(pairs_, [](auto* pair) { return pair->events() != 0; });
}

bool MemoryFabric::arm() { return armed_ = !hasEvents(); }

int MemoryFabric::descriptor() const {
  if (!doorbell_) doorbell_ = Descriptor(eventfd(armed_ ? 0 : hasEvents(), EFD_CLOEXEC | EFD_NONBLOCK));
  return doorbell_.get();
}

void MemoryFabric::ring() {
  armed_ = false;
  if (doorbell_) eventfd_write(doorbell_.get(), 1);
}

void MemoryFabric::onReadable() {
  eventfd_t rings = 0;
  if (doorbell_) eventfd_read(doorbell_.get(), &rings);
  poll();
}

void MemoryFabric::die(Death death) {
  death_ = death;
  for (MemoryPair* pair : pairs_) pair->leave(death);
  requests_.clear();
}

}  // namespace sdp::testing
