#pragma once

#include "socket/announcement.h"
#include "socket/rdma/port.h"

namespace sdp::sockets {

// What lets clients with sdp-net find one listening socket. All of it needs the process's lock.
class Server {
 public:
  struct Plan {
    Place place{};
    Transports allowed{};
    ListenOptions rdma{};
    // For each connection that was dialled directly.
    std::function<void()> onConnection{};
  };

  // A transport that is not allowed has no failure, and does not listen.
  struct Status {
    bool onShm = false;
    bool onRdma = false;
    Failure shmFailure{};
    Failure rdmaFailure{};
  };

  Server(Process& process, std::shared_ptr<const Profile> profile, Plan plan);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  // Starts each transport that does not listen yet.
  Status open();
  bool drain() { return port_ != nullptr && port_->drain(); }
  bool isAnnounced() const { return announcement_ != nullptr; }
  // Null unless it listens.
  RdmaPort* rdmaPort() { return port_ != nullptr && !port_->open() ? port_ : nullptr; }
  // False if the client of an accepted socket has certainly made no offer yet. It is far cheaper than
  // looking.
  bool mayHaveOffer(int socket);
  // For an accepted socket that has come for a key. False if no client there has reason to.
  bool grantKey(int socket);
  bool allowsTcp() const { return allowed_.tcp; }
  bool mapsIpv4() const { return place_.address.family == Family::kIpv6; }

 private:
  Process& process_;
  std::shared_ptr<const Profile> profile_;
  Place place_;
  Announcement* announcement_ = nullptr;
  RdmaPort* port_ = nullptr;
  Transports allowed_;
};

}  // namespace sdp::sockets
