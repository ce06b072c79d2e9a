// A program's listening sockets. Each holds an abstract name that tells clients to make their offers. That
// takes no thread and is inherited, so a server can listen in one process and accept in others.
#pragma once

#include <optional>

#include "socket/options.h"

namespace sdp::library {

// For a socket that listens. It sets the kind of its slot.
void addListener(int fd);
// RDMA and the `directory` need the background thread, and so wait until a process shows that it will accept.
void onServing(int listener);
void onListenerClosing(int listener);
void resetListenersInChild();

struct Accepted {
  sockets::Transports allowed;
  bool clientWaits = false;
  bool wasKeyFetch = false;  // it has had its key, and is not for the program
};
std::optional<Accepted> onAccepted(int listener, int fd);

}  // namespace sdp::library
