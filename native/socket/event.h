#pragma once

#include <cstdint>

namespace sdp::sockets {

// What a program hears of its streams and servers.
enum class Event : uint8_t {
  kJoined,
  kDeclined,  // it is final, and has a failure
  kLeft,      // it has a failure, and kJoined may follow
  kResized,
  kMoved,       // to another path between hosts
  kConnection,  // a server has one that was dialled directly
};

}  // namespace sdp::sockets
