#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/listening_ids.h"

#include <algorithm>

#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "fabric/os/system_failure.h"

namespace sdp::verbs {
namespace {

// The kernel drops a request beyond its backlog in silence, and the dialler resends it only after 4.6 s. So
// it gets its largest, and the caller holds to its own by rejecting.
constexpr int kLargestBacklog = 0;

// An iWARP listener is a TCP one, and can't have a port on which TCP listens too.
bool listensOnTcp(const ListenOptions& options) {
  return options.shared || getOption(options.credential, SOL_SOCKET, SO_ACCEPTCONN) != 0;
}

}  // namespace

ListeningIds::ListeningIds(FabricState& fabric, const ListenOptions& options, uint16_t port,
                           CmHandler& requests)
    : fabric_(fabric),
      options_(options),
      port_(port),
      requests_(requests),
      mayUseIwarp_(!listensOnTcp(options) && port == options.local.port) {}

ListeningIds::~ListeningIds() {
  if (watch_) watch_->remove(*this);
  const BlockingCalls::BriefWait untilPortIsFree(fabric_.calls);
  entries_.clear();
}

// A loopback connection runs between a device's own addresses.
bool ListeningIds::wants(const Address& address) const {
  const Address& local = options_.local;
  if (local.isLoopback()) return address.family == local.family;
  return options_.covers(address) && (local.scope == 0 || local.scope == address.scope);
}

Failure ListeningIds::start() {
  if (Failure failure = fabric_.watchAddresses(watch_)) return failure;
  watch_->add(*this);
  const Address& local = options_.local;
  OwnAddresses addresses;
  if (Failure failure = findOwnAddresses(fabric_.channel.get(), addresses,
                                         [this](const Address& address) { return wants(address); })) {
    // Where a sandbox forbids listing them, the kernel has to choose.
    if (failure.error != EAFNOSUPPORT && failure.error != EPERM) return failure;
    addresses = {{.address = local}};
  }
  if (addresses.empty() && !local.isWildcard() && !local.isLoopback()) return noDeviceHas(local);
  onAddresses(addresses);
  if (entries_.empty() && !addresses.empty()) return iwarpNotAskedFor();
  const auto failed = std::ranges::find_if(
      entries_, [](const Entry& entry) { return entry.failure && entry.failure.cause != Cause::kNoRoute; });
  return failed == entries_.end() ? Failure{} : failed->failure;
}

bool ListeningIds::reachable() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) { return !entry.failure && !entry.starting; });
}

std::vector<Address> ListeningIds::routableAddresses() const {
  std::vector<Address> addresses;
  for (const Entry& entry : entries_) {
    const Address& address = entry.own.address;
    if (entry.failure || entry.starting || address.scope != 0 || address.isWildcard()) continue;
    addresses.emplace_back(address).port = port_;
  }
  return addresses;
}

void ListeningIds::onAddresses(const OwnAddresses& addresses) {
  {
    const BlockingCalls::BriefWait untilPortIsFree(fabric_.calls);
    entries_.remove_if(
        [&](const Entry& entry) { return entry.failure || std::ranges::count(addresses, entry.own) == 0; });
  }
  const BlockingCalls::BriefWait untilListening(fabric_.calls);
  for (const OwnAddress& own : addresses) {
    if (!wants(own.address) || (own.isIwarp && !mayUseIwarp_)) continue;
    // VLANs share a link-local address, which the connection manager gives to one id.
    const auto hasIt = [&](const Entry& entry) { return entry.own.address.sameHost(own.address); };
    if (std::ranges::any_of(entries_, hasIt)) continue;
    Entry& entry = entries_.emplace_back(*this, own);
    entry.failure = listen(entry);
    if (entry.failure) watch_->lookLater();
  }
}

Failure ListeningIds::listen(Entry& entry) {
  CmId id;
  if (Failure failure = createId(fabric_.channel.get(), &entry, id)) return failure;
  Address local = entry.own.address;
  local.port = port_;
  const bool dualStack = local.family == Family::kIpv6 && local.isWildcard() && !options_.ipv6Only;
  if (Failure failure = setIdFlag(id.get(), RDMA_OPTION_ID_AFONLY, !dualStack)) return failure;
  if (Failure failure = bindId(id.get(), local)) return failure;
  if (!entry.own.isIwarp && lib.listen(id.get(), kLargestBacklog) != 0) return systemFailure("rdma_listen");
  entry.id.emplace(fabric_.calls, std::move(id));
  if (entry.own.isIwarp) listenOnIwarp(entry);
  return {};
}

// It asks the port mapper, if one runs, and that may take 10 s to answer.
void ListeningIds::listenOnIwarp(Entry& entry) {
  lendTcpPort(true);
  entry.starting = true;
  entry.id->start([](rdma_cm_id* id) { return lib.listen(id, kLargestBacklog); },
                  [this, &entry](int error) {
                    entry.starting = false;
                    if (std::ranges::none_of(entries_, &Entry::starting)) lendTcpPort(false);
                    if (error == 0) return;
                    entry.failure = systemFailure("rdma_listen", error);
                    watch_->lookLater();
                  });
}

// The server keeps rivals off the port with a TCP socket that is bound without SO_REUSEADDR.
void ListeningIds::lendTcpPort(bool lend) const {
  setOption(options_.credential, SOL_SOCKET, SO_REUSEADDR, lend ? 1 : 0);
}

void ListeningIds::Entry::onCmEvent(CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) return owner.requests_.onCmEvent(event);
  // After a bond's failover the id is still tied to the old port.
  if (event.type != RDMA_CM_EVENT_DEVICE_REMOVAL && event.type != RDMA_CM_EVENT_ADDR_CHANGE) return;
  failure = noDeviceHas(own.address);
  owner.watch_->onChange();
}

}  // namespace sdp::verbs
#endif
