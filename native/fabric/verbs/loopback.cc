#include "fabric/verbs/loopback.h"
#if SDP_HAS_RDMA

#include <algorithm>
#include <cstring>
#include <tuple>

namespace sdp::verbs {
namespace {

struct Note {
  std::array<char, 3> magic{'S', 'D', 'L'};
  Family family{};
  std::array<uint8_t, 4> source{};
  std::array<uint8_t, 4> destination{};
};
static_assert(Loopback::kOffset + sizeof(Note) == kMaxRequestData);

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
  if (id->verbs->device->transport_type == IBV_TRANSPORT_IWARP) return true;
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
  Note note;
  std::memcpy(static_cast<void*>(&note), &request.privateData[kOffset], sizeof note);
  if (note.magic != Note{}.magic || (note.family != Family::kIpv4 && note.family != Family::kIpv6)) {
    return std::nullopt;
  }
  const Loopback loopback{withTail(note.family, note.source), withTail(note.family, note.destination)};
  if (!loopback.destination.isLoopback() || !(loopback.source.isLoopback() || loopback.source.isWildcard())) {
    return std::nullopt;
  }
  std::fill_n(&request.privateData[kOffset], sizeof note, std::byte{});
  return loopback;
}

void Loopback::writeTo(std::span<std::byte, kMaxRequestData> request) const {
  const Note note{.family = destination.family, .source = tailOf(source), .destination = tailOf(destination)};
  std::memcpy(&request[kOffset], &note, sizeof note);
}

void Loopback::disguise(Address& dialler, Address& acceptor) const {
  if (!source.isWildcard()) dialler = {source.family, source.ip, dialler.port};
  acceptor = {destination.family, destination.ip, acceptor.port};
}

// Only a dual-stack listener hears the other family.
std::optional<Address> findCarrier(rdma_event_channel* channel, Family family) {
  std::optional<Address> best;
  std::tuple<bool, bool, bool> bestRank;
  visitOwnAddresses(channel, [&](const OwnAddress& own) {
    const std::tuple rank{own.running, own.address.family == family, own.address.scope == 0};
    if (best && rank <= bestRank) return;
    best = own.address;
    bestRank = rank;
  });
  return best;
}

}  // namespace sdp::verbs
#endif
