// What a forked child and its parent say on their channel.
#pragma once

#include "fabric/os/unix_socket.h"

namespace sdp::hooks {

// It comes with a socket for the reply.
struct ChildRequest {
  uint64_t inode = 0;
  int64_t fd = -1;
};

struct ParentNotice {
  enum Kind : uint64_t { kNone, kPlain, kSubstitute, kPlaceholder };

  Kind kind = kNone;
  uint64_t inode = 0;  // unless it is a reply
};

inline void sendNotice(const Descriptor& socket, const ParentNotice& notice, int substitute = -1) {
  sendMessage(socket, std::as_bytes(std::span(&notice, 1)), std::span(&substitute, substitute < 0 ? 0 : 1));
}

// In a new child. `channel` is empty if the parent had no connections.
void beginGeneration(Descriptor channel);

}  // namespace sdp::hooks
