#include "sim/outages.h"

#include <algorithm>
#include <cerrno>

#include "fabric/os/socket_address.h"

namespace sdp::testing {

Outages::Change Outages::change() {
  const Address host = hosts_[random_.below(hosts_.size())];
  const auto at = [&](const char* what) { return formatIp(host) + ": " + what; };
  const auto isOwn = [&](const Address& local, const Address&) { return local.sameHost(host); };
  const uint32_t choice = random_.below(100);
  if (choice < 30) {
    rdma_.mend(host);
    tcp_.pairs.mend(host);
    return {at("mended")};
  }
  if (choice < 50) {
    rdma_.cut(host);
    return {at("RDMA is dropped")};
  }
  if (choice < 65) {
    rdma_.cut(host);
    tcp_.pairs.cut(host);
    return {at("the cable is pulled")};
  }
  if (choice < 77) {
    rdma_.breakPairs(isOwn, ENETRESET);
    rdma_.cut(host);
    return {at("the device is removed")};
  }
  if (choice < 90) {
    rdma_.breakPairs([&](const Address&, const Address&) { return random_.percent(50); }, ETIMEDOUT);
    return {"some queue pairs fail"};
  }
  if (choice < 98) {
    rdma_.mend(host);
    tcp_.pairs.cut(host);
    return {at("TCP alone is dropped")};
  }
  tcp_.resetLinks();
  return {"every link is reset", true};
}

bool Outages::any() const {
  return std::ranges::any_of(
      hosts_, [&](const Address& host) { return rdma_.isCut(host) || tcp_.pairs.isCut(host); });
}

void Outages::mendAll() {
  for (const Address& host : hosts_) {
    rdma_.mend(host);
    tcp_.pairs.mend(host);
  }
}

}  // namespace sdp::testing
