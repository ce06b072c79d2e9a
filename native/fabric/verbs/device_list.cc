#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA

#include "fabric/os/socket_address.h"
#include "fabric/os/system_failure.h"
#include "fabric/verbs/cm.h"
#include "fabric/verbs/verbs.h"

namespace sdp::verbs {
namespace {

const char* nameOf(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_DOWN: return "down";
    case IBV_PORT_INIT: return "initializing";
    case IBV_PORT_ARMED: return "armed";
    case IBV_PORT_ACTIVE:
    case IBV_PORT_ACTIVE_DEFER: return "active";
    default: return "unknown";
  }
}

Failure describe(ibv_context* context, DeviceInfo& info) {
  ibv_device_attr limits{};
  if (const int error = lib.queryDevice(context, &limits)) return systemFailure("ibv_query_device", error);
  info = {.name = context->device->name,
          .kind = "InfiniBand",
          .maxResponderResources = static_cast<uint32_t>(limits.max_qp_rd_atom),
          .maxInitiatorDepth = static_cast<uint32_t>(limits.max_qp_init_rd_atom),
          .ports = {}};
  for (int i = 1; i <= limits.phys_port_cnt; i++) {
    const auto number = static_cast<uint8_t>(i);
    ibv_port_attr port{};
    if (const int error = lib.queryPort(context, number, &port))
      return systemFailure("ibv_query_port", error);
    const bool ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    if (ethernet) info.kind = isIwarp(context) ? "iWARP" : "RoCE";
    info.ports.push_back(
        {number, nameOf(port.state), ethernet ? "Ethernet" : "InfiniBand", 128U << port.active_mtu, {}});
  }
  return {};
}

}  // namespace

Failure listDevices(std::vector<DeviceInfo>& devices) {
  EventChannel channel;
  if (Failure failure = openEventChannel(channel)) return failure;
  int count = 0;
  const ContextList contexts(lib.getDevices(&count));
  devices.assign(count, {});
  for (int i = 0; i < count; i++) {
    if (Failure failure = describe(contexts.get()[i], devices[i])) return failure;
  }
  OwnAddresses addresses;
  // The devices are worth listing without them.
  findOwnAddresses(channel.get(), addresses);
  for (const OwnAddress& own : addresses) {
    for (int i = 0; i < count; i++) {
      for (Port& port : devices[i].ports) {
        if (contexts.get()[i] == own.device && port.number == own.port) {
          port.addresses.push_back(formatIp(own.address));
        }
      }
    }
  }
  for (int i = count; i-- > 0;) {
    if (!canCarrySdp(contexts.get()[i])) devices.erase(devices.begin() + i);
  }
  return {};
}

}  // namespace sdp::verbs
#endif
