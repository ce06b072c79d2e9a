#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/cm.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>

#include "fabric/os/descriptor.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/verbs/async_id.h"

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
  // First, or librdmacm would look for devices on this thread.
  int count = 0;
  const ContextList contexts(lib.getDevices(&count));
  channel.reset(lib.createEventChannel());
  if (!channel) {
    if (errno == ENODEV) return {Cause::kNoDevice, ENODEV};
    if (errno == ENOENT) return {Cause::kNoDevice, ENODEV, "/dev/infiniband/rdma_cm is missing"};
    return systemFailure("rdma_create_event_channel");
  }
  // librdmacm still gives a channel after the last device has gone.
  if (count == 0) return {Cause::kNoDevice, ENODEV};
  if (std::any_of(contexts.get(), contexts.get() + count, canCarrySdp)) return {};
  const std::string name = (*contexts)->device->name;
  return {Cause::kNoDevice, ENOTSUP, name + " can't carry SDP: like EFA, it has no reliable connections"};
}

int dispatchCmEvent(rdma_event_channel* channel, BlockingCalls& calls) {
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
  if (handler != nullptr) {
    handler->onCmEvent(event);
  } else if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
    const AsyncId refused(calls, CmId(event.id));
  }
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
  if (error == ENODEV) return noDeviceHas(address);
  // So the kernel reports a clash in which either address is a wildcard or loopback one.
  if (error == EADDRNOTAVAIL && address.port != 0 && (address.isWildcard() || isLocalAddress(address))) {
    error = EADDRINUSE;
  }
  return systemFailure("rdma_bind_addr", error);
}

Failure setIdFlag(rdma_cm_id* id, int option, bool on) {
  int value = on ? 1 : 0;
  return lib.setOption(id, RDMA_OPTION_ID, option, &value, sizeof value) == 0
             ? Failure{}
             : systemFailure("rdma_set_option");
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
Failure findOwnAddresses(rdma_event_channel* channel, OwnAddresses& found,
                         const std::function<bool(const Address&)>& wanted) {
  // Listing the devices also makes librdmacm close one that has been removed.
  const ContextList devices(lib.getDevices(nullptr));
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return systemFailure("getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto address = fromSockaddr(entry->ifa_addr);
    if (!address || address->isLoopback() || (wanted && !wanted(*address))) continue;
    CmId id;
    if (Failure failure = createId(channel, nullptr, id)) return failure;
    if (bindId(id.get(), *address) || id->verbs == nullptr) continue;
    const unsigned interface = if_nametoindex(entry->ifa_name);
    if (interface == 0) return systemFailure("if_nametoindex");
    found.push_back({*address, interface, id->verbs, id->port_num, isIwarp(id->verbs),
                     (entry->ifa_flags & IFF_RUNNING) != 0});
  }
  return {};
}

}  // namespace sdp::verbs
#endif
