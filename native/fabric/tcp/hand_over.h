// Any process that shares the server's port may accept a link's connection. It passes the socket to the one
// that expects it, which listens on an abstract Unix name made of the connection's two addresses.
#pragma once

#include <functional>
#include <string>

#include "fabric/fabric.h"
#include "fabric/tcp/scheduler.h"

namespace sdp::tcp {

std::string handOverName(const Address& local, const Address& client);

class HandOverSender {
 public:
  HandOverSender();

  // As StandbyFabric::claim(). Three system calls for a socket that nobody expects.
  bool deliver(int socket);

 private:
  Descriptor unconnected_;
};

class HandOverListener final : Job {
 public:
  // Gets the connection, or no descriptor if the process has run out of them.
  using Receiver = std::function<void(Descriptor)>;

  HandOverListener(Scheduler& scheduler, std::string name, Receiver receiver)
      : Job(scheduler), name_(std::move(name)), receiver_(std::move(receiver)) {}
  ~HandOverListener() { stopWatching(); }

  Failure start();
  bool isOver() const { return !listener_; }
  const std::string& name() const { return name_; }
  // The connection, should it still come, is closed.
  void abandon() { receiver_ = nullptr; }

 private:
  void run() override;
  void acceptSender();
  void receiveSocket();
  void finish(Descriptor connection);

  const std::string name_;
  Receiver receiver_;
  Descriptor listener_;
  Descriptor sender_;
};

}  // namespace sdp::tcp
