// Unix sockets, and small messages that carry descriptors.
#pragma once

#include <sys/socket.h>

#include <string>
#include <vector>

#include "fabric/fabric.h"
#include "fabric/os/descriptor.h"

namespace sdp {

Descriptor openUnixSocket(int type = SOCK_STREAM);
Descriptor acceptOn(const Descriptor& listener);
// Two that are connected to each other. False, with errno set, on failure.
bool openUnixPair(Descriptor& first, Descriptor& second, int type = SOCK_STREAM);

// A name that begins with a slash is a file, whose folder may have a path of any length. Any other is
// abstract.
Failure listenOn(const Descriptor& socket, const std::string& name, uint32_t backlog);
// 0 or an errno. The socket can be tried again after a failure.
int connectTo(const Descriptor& socket, const std::string& name);
// Whether a socket file has outlived its socket. A live one notices nothing of this.
bool isAbandoned(const std::string& file);

inline constexpr size_t kMaxPassedDescriptors = 3;

Failure sendMessage(const Descriptor& socket, Bytes bytes, std::span<const int> descriptors = {});

struct Received {
  ssize_t size = 0;  // as from recvmsg(), with errno set
  std::vector<Descriptor> descriptors{};

  bool wouldBlock() const { return size < 0 && (errno == EAGAIN || errno == EINTR); }
};
Received receiveMessage(const Descriptor& socket, MutableBytes into);
// The same from any user. A message with descriptors that no peer has reason to send looks like a hang-up,
// and stays in the socket: see untrusted.h.
Received receiveUntrusted(const Descriptor& socket, MutableBytes into);

}  // namespace sdp
