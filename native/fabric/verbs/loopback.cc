#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/loopback.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace sdp::verbs {
namespace {

constexpr size_t kTail = 12;

std::array<uint8_t, 4> tailOf(const Address& address) {
  std::array<uint8_t, 4> tail{};
  std::copy_n(&address.ip[kTail], tail.size(), tail.begin());
  return tail;
}

Address withTail(Family family, const std::array<uint8_t, 4>& tail) {
  Address address{.family = family};
  std::ranges::copy(tail, &address.ip[kTail]);
  return address;
}

// InfiniBand delivers by LID, whatever the GID says. The request may name a false LID for this end too, so
// the port is asked. A port answers to 2^lmc of them.
bool leadsToOwnLid(rdma_cm_id* id) {
  ibv_port_attr port{};
  if (lib.queryPort(id->verbs, id->port_num, &port) != 0) return false;
  if (port.link_layer == IBV_LINK_LAYER_ETHERNET) return true;
  return id->route.num_paths > 0 && ntohs(id->route.path_rec->dlid) >> port.lmc == port.lid >> port.lmc;
}

// Except on iWARP, a request's IP addresses are only the dialler's claim. Its GID and LID are where the data
// will go.
bool comesFromThisHost(rdma_cm_id* id) {
  if (!localAddressOf(id).sameHost(peerAddressOf(id))) return false;
  if (isIwarp(id->verbs)) return true;
  const rdma_ib_addr& path = id->route.addr.addr.ibaddr;
  return std::ranges::equal(path.sgid.raw, path.dgid.raw) && leadsToOwnLid(id);
}

}  // namespace

std::optional<Loopback> Loopback::of(const DialOptions& options) {
  const Address& peer = options.peer;
  if (!peer.isLoopback() && !peer.isWildcard()) return std::nullopt;
  const Address usual = Address::loopback(peer.family);
  Loopback loopback{.source = {.family = peer.family}, .destination = peer.isWildcard() ? usual : peer};
  if (options.local.isWildcard()) loopback.source = usual;
  if (options.local.isLoopback())
    loopback.source = options.local.family == peer.family ? options.local : usual;
  return loopback;
}

std::optional<Loopback> Loopback::takeFrom(CmEvent& request) {
  RequestData::LoopbackEnds& ends = RequestData::of(request).loopback;
  const bool marked = ends.mark == RequestData::LoopbackEnds::kMark &&
                      (ends.family == Family::kIpv4 || ends.family == Family::kIpv6);
  if (!marked || !comesFromThisHost(request.id)) return std::nullopt;
  const Loopback loopback{withTail(ends.family, ends.source), withTail(ends.family, ends.destination)};
  if (!loopback.destination.isLoopback() || !(loopback.source.isLoopback() || loopback.source.isWildcard())) {
    return std::nullopt;
  }
  ends = {};
  return loopback;
}

void Loopback::writeTo(RequestData& request) const {
  request.loopback = {RequestData::LoopbackEnds::kMark, destination.family, tailOf(source),
                      tailOf(destination)};
}

void Loopback::restoreAddresses(Address& dialler, Address& acceptor) const {
  if (!source.isWildcard()) dialler = {source.family, source.ip, dialler.port};
  acceptor = {destination.family, destination.ip, acceptor.port};
}

// Only a dual-stack listener hears the other family.
std::optional<Address> findDeviceAddress(rdma_event_channel* channel, Family family) {
  OwnAddresses addresses;
  if (findOwnAddresses(channel, addresses) || addresses.empty()) return std::nullopt;
  const auto rank = [family](const OwnAddress& own) {
    return std::tuple{own.running, !own.isIwarp, own.address.family == family, own.address.scope == 0};
  };
  return std::ranges::max(addresses, {}, rank).address;
}

}  // namespace sdp::verbs
#endif
