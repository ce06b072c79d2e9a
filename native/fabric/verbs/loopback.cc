#include "fabric/verbs/loopback.h"
#if SDP_HAS_RDMA

#include <algorithm>
#include <cstring>
#include <tuple>

namespace sdp::verbs {
namespace {

struct Trailer {
  std::array<char, 3> magic{'S', 'D', 'L'};
  Family family{};
  std::array<uint8_t, 4> source{};
  std::array<uint8_t, 4> destination{};
};
static_assert(Loopback::kOffset + sizeof(Trailer) == kMaxRequestData);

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

// Except on iWARP, a request's IP addresses are only the dialler's claim. Its GID is where the data will go.
bool comesFromThisHost(rdma_cm_id* id) {
  if (!localAddressOf(id).sameHost(peerAddressOf(id))) return false;
  if (isIwarp(id->verbs)) return true;
  const rdma_ib_addr& path = id->route.addr.addr.ibaddr;
  return std::ranges::equal(path.sgid.raw, path.dgid.raw);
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
  if (request.length < kMaxRequestData || !comesFromThisHost(request.id)) return std::nullopt;
  Trailer trailer;
  std::memcpy(static_cast<void*>(&trailer), &request.privateData[kOffset], sizeof trailer);
  if (trailer.magic != Trailer{}.magic ||
      (trailer.family != Family::kIpv4 && trailer.family != Family::kIpv6)) {
    return std::nullopt;
  }
  const Loopback loopback{withTail(trailer.family, trailer.source),
                          withTail(trailer.family, trailer.destination)};
  if (!loopback.destination.isLoopback() || !(loopback.source.isLoopback() || loopback.source.isWildcard())) {
    return std::nullopt;
  }
  std::fill_n(&request.privateData[kOffset], sizeof trailer, std::byte{});
  return loopback;
}

void Loopback::writeTo(std::span<std::byte, kMaxRequestData> request) const {
  const Trailer trailer{
      .family = destination.family, .source = tailOf(source), .destination = tailOf(destination)};
  std::memcpy(&request[kOffset], &trailer, sizeof trailer);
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
