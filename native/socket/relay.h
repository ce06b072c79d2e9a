#pragma once

#include "fabric/os/poller.h"
#include "sdp/join/diversion.h"
#include "socket/os_socket.h"

namespace sdp::sockets {

// Feeds a substitute socket, for a stream that could not be returned to its own connection in full.
//
// Usually the peer has closed, and this ends as soon as the remaining bytes are in the substitute. Otherwise
// it copies both ways for as long as the connection lasts, and if this process dies the substitute is reset.
class Relay {
 public:
  Relay(Poller& poller, join::Diversion& stream) : poller_(poller), stream_(stream) {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  // Returns the substitute, which is of the same kind as `original` where that can be had. Empty on failure.
  Descriptor open(int original, Poller::Watcher& watcher);

  enum class Progress : uint8_t { kWaiting, kMoreToDo, kFinished, kReset };
  // Call it whenever the watcher or the stream has news.
  Progress run();
  // Whether all that the new holder wrote, and its end, have been passed on.
  bool hasSentEnd() const { return outward_.ended; }
  // Whether the stream has what a direction is waiting for.
  bool canGoOn();
  // Whether the substitute has yet to get some of the peer's bytes, and the peer has sent its last.
  bool isFilling() const { return !inward_.ended && stream_.peerClosed(); }

 private:
  // One direction, and the bytes that it has read and not yet written.
  struct Flow {
    std::vector<std::byte> buffer = std::vector<std::byte>(64 << 10);
    MutableBytes pending;
    bool ended = false;
  };

  template <typename From, typename To>
  Progress copy(Flow& flow, From read, To write);

  Poller& poller_;
  join::Diversion& stream_;
  Descriptor farEnd_;
  std::optional<OsSocket> socket_;
  Flow inward_;
  Flow outward_;
};

}  // namespace sdp::sockets
