#pragma once

#include <cstdint>

namespace sdp::sockets {

// How a stream has begun.
enum class Outcome : uint8_t {
  kWaiting,   // an event is expected soon
  kOffered,   // an event may come, and is not worth waiting for
  kLater,     // it has failed for now, and tries again once it has been busy
  kAwaited,   // its client will wait for a second or more
  kRequired,  // its client has no use for the connection unless it joins
  kKeyFetch,  // the connection has had what it came for, and is not for the program
};

// What a program hears of its streams and servers.
enum class Event : uint8_t {
  kJoined,
  kDeclined,  // it is final, and has a failure
  kLeft,      // it has a failure, and kJoined may follow
  kResized,
  kNotAwaited,  // an accepted socket's client has stopped waiting for the join
  kMoved,       // to another path between hosts
  kConnection,  // a server has one that was dialled directly
  kAsked,       // an operator waits for the thread's report
};

}  // namespace sdp::sockets
