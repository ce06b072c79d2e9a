#include "fabric/verbs/cm.h"
#if SDP_HAS_RDMA

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/eventfd.h>

#include <cstring>

#include "fabric/os/descriptor.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"

namespace sdp::verbs {
namespace {

// Short of descriptors, the libraries seem to be missing or find no device, and they look for drivers only
// once.
Failure checkSpareDescriptors() {
  std::array<Descriptor, 4> spare;
  for (Descriptor& descriptor : spare) {
    descriptor = Descriptor(eventfd(0, EFD_CLOEXEC));
    if (!descriptor) return systemFailure("eventfd");
  }
  return {};
}

}  // namespace

Failure openEventChannel(EventChannel& channel) {
  if (Failure failure = checkSpareDescriptors()) return failure;
  if (Failure failure = loadLibrary()) return failure;
  channel.reset(lib.createEventChannel());
  if (!channel) {
    if (errno == ENODEV) return {Cause::kNoDevice, ENODEV};
    if (errno == ENOENT) return {Cause::kNoDevice, ENODEV, "/dev/infiniband/rdma_cm is missing"};
    return systemFailure("rdma_create_event_channel");
  }
  // librdmacm still gives a channel after the last device has gone.
  int count = 0;
  const ContextList contexts(lib.getDevices(&count));
  return count > 0 ? Failure{} : Failure{Cause::kNoDevice, ENODEV};
}

int dispatchCmEvent(rdma_event_channel* channel) {
  rdma_cm_event* raw = nullptr;
  if (lib.getCmEvent(channel, &raw) != 0) return errno;
  const rdma_conn_param& offer = raw->param.conn;
  CmEvent event{raw->event, raw->status, raw->id, offer.responder_resources, offer.initiator_depth};
  if (offer.private_data != nullptr) {
    event.length = offer.private_data_len;
    std::memcpy(event.privateData.data(), offer.private_data, event.length);
  }
  // A request's id starts with its listener's context.
  auto* handler = static_cast<CmHandler*>(raw->id->context);
  lib.ackCmEvent(raw);
  handler->onCmEvent(event);
  return 0;
}

Failure createId(rdma_event_channel* channel, CmHandler* handler, CmId& id) {
  rdma_cm_id* raw = nullptr;
  if (lib.createId(channel, &raw, handler, RDMA_PS_TCP) != 0) return systemFailure("rdma_create_id");
  id.reset(raw);
  return {};
}

Failure bindId(rdma_cm_id* id, const Address& address) {
  sockaddr_storage storage = toSockaddr(address);
  if (lib.bindAddr(id, reinterpret_cast<sockaddr*>(&storage)) == 0) return {};
  int error = errno;
  if (error == ENODEV) return {Cause::kNoRoute, ENODEV, "no RDMA device has " + formatIp(address)};
  // So the kernel reports a clash in which either address is a wildcard or loopback one.
  if (error == EADDRNOTAVAIL && address.port != 0 && (address.isWildcard() || isLocalAddress(address))) {
    error = EADDRINUSE;
  }
  return systemFailure("rdma_bind_addr", error);
}

Failure tuneId(rdma_cm_id* id, const Tuning& tuning) {
  const auto set = [id](int option, uint8_t value) {
    // Before Linux 5.1 the ACK timeout can't be set; tuning() then shows the kernel's.
    return lib.setOption(id, RDMA_OPTION_ID, option, &value, sizeof value) == 0 || errno == ENOSYS;
  };
  // Left unset, the type of service is the one that the administrator chose for RoCE.
  if (set(RDMA_OPTION_ID_ACK_TIMEOUT, tuning.ackTimeout) &&
      (tuning.tos == 0 || set(RDMA_OPTION_ID_TOS, tuning.tos))) {
    return {};
  }
  return systemFailure("rdma_set_option");
}

Address localAddressOf(rdma_cm_id* id) { return fromSockaddr(rdma_get_local_addr(id)).value_or(Address{}); }

Address peerAddressOf(rdma_cm_id* id) { return fromSockaddr(rdma_get_peer_addr(id)).value_or(Address{}); }

// Binding is the one test that holds for IP over InfiniBand, VLANs and bonds alike.
void visitOwnAddresses(rdma_event_channel* channel, const std::function<void(const OwnAddress&)>& visit) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto address = fromSockaddr(entry->ifa_addr);
    if (!address || address->isLoopback()) continue;
    CmId id;
    if (createId(channel, nullptr, id) || bindId(id.get(), *address) || id->verbs == nullptr) continue;
    visit({*address, id->verbs, id->port_num, (entry->ifa_flags & IFF_RUNNING) != 0});
  }
}

}  // namespace sdp::verbs
#endif
