#include "sim/outages.h"

#include <algorithm>
#include <cerrno>

#include "fabric/os/socket_address.h"

namespace sdp::testing {

std::string Outages::change() {
  const Address host = hosts_[random_.below(hosts_.size())];
  const auto at = [&](const char* what) { return formatIp(host) + ": " + what; };
  const auto isOwn = [&](const Address& local, const Address&) { return local.sameHost(host); };
  const uint32_t choice = random_.below(100);
  if (choice < 38) {
    rdma_.mend(host);
    return at("mended");
  }
  if (choice < 72) {
    rdma_.cut(host);
    return at("the cable is pulled");
  }
  if (choice < 85) {
    rdma_.breakPairs(isOwn, ENETRESET);
    rdma_.cut(host);
    return at("the device is removed");
  }
  rdma_.breakPairs([&](const Address&, const Address&) { return random_.percent(50); }, ETIMEDOUT);
  return "some queue pairs fail";
}

bool Outages::any() const {
  return std::ranges::any_of(hosts_, [&](const Address& host) { return rdma_.isCut(host); });
}

void Outages::mendAll() {
  for (const Address& host : hosts_) rdma_.mend(host);
}

}  // namespace sdp::testing
