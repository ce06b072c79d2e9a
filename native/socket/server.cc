#include "socket/server.h"

#include "fabric/os/socket_address.h"
#include "socket/limits.h"
#include "socket/offer_mark.h"

namespace sdp::sockets {

Server::Server(Process& process, std::shared_ptr<const Profile> profile, Plan plan)
    : process_(process), profile_(std::move(profile)), place_(plan.place), allowed_(plan.allowed) {
  // All the clients of a loopback address can use shared memory.
  if (!plan.allowed.rdma || !place_.path.empty() || (allowed_.shm && place_.address.isLoopback())) return;
  const uint32_t most = limits().maxBacklog;
  plan.rdma.local = place_.address;
  plan.rdma.tuning = profile_->tuning;
  plan.rdma.backlog = plan.rdma.backlog == 0 ? most : std::min(plan.rdma.backlog, most);
  port_ = &process.engine().stack().create<RdmaPort>(process.rdma(), profile_, plan.rdma,
                                                     std::move(plan.onConnection));
}

Server::~Server() {
  if (announcement_ != nullptr) announcement_->withdraw();
  if (port_ != nullptr) port_->close();
}

bool Server::mayHaveOffer(int socket) {
  if (!place_.path.empty() || !allowed_.tcp || isMarkedAsOffering(socket)) return true;
  if (rdmaPort() == nullptr) return false;
  // A first offer on RDMA states nothing.
  const std::optional<Address> peer = nameOf(socket, getpeername);
  return !peer || !peer->isLoopback() || purposeOf(socket) != Purpose::kOrdinary;
}

bool Server::grantKey(int socket) {
  const std::optional<Endpoints> endpoints = endpointsOf(socket);
  if (!endpoints || rdmaPort() == nullptr || !process_.rdma().expectsKeyFetch(endpoints->remote))
    return false;
  sockets::grantKey(socket, port_->secret());
  return true;
}

Server::Status Server::open() {
  Status status;
  if (allowed_.shm && announcement_ == nullptr) {
    auto& announcement =
        process_.engine().stack().create<Announcement>(process_, profile_->directory, place_);
    status.shmFailure = announcement.start();
    status.shmFailure ? announcement.withdraw() : void(announcement_ = &announcement);
  }
  if (port_ != nullptr) status.rdmaFailure = port_->open();
  status.onShm = isAnnounced();
  status.onRdma = port_ != nullptr && port_->reachable();
  return status;
}

}  // namespace sdp::sockets
