#pragma once

#include <array>
#include <vector>

#include "fabric/shm/link.h"

namespace sdp::shm {

inline Failure violation(const char* what) { return {Cause::kProtocol, EPROTO, what}; }

// A pair's receive queue. If the peer can use the arena, each buffer is only a stub in shared memory,
// whatever its size to the caller: a short message comes in the stub, and a long one comes as a reference to
// the arena.
class Inbound {
 public:
  Inbound(Link& link, uint32_t slot, Half& own) : link_(link), own_(own), slot_(slot) {}

  Failure allocate(uint32_t size, Buffer& buffer);
  void release(Buffer buffer);
  void post(Buffer buffer);
  void discardMessage(Buffer& buffer);
  void park(Buffer& buffer, Bytes& contents);

  // Whether the peer's count of messages sent is possible, and whether it is ahead of what has been taken.
  bool admits(uint32_t sent) const { return sent - received_ <= posted_ - received_; }
  bool behind(uint32_t sent) const { return sent != received_; }
  // The oldest posted buffer, with its message.
  Failure take(Buffer& buffer, uint32_t& length);
  // The tokens of those still posted.
  std::vector<uint32_t> postedTokens() const;

 private:
  struct Posted {
    uint32_t token;
    uint32_t size;
  };

  Link& link_;
  Half& own_;
  std::array<Posted, kMaxPostedReceives> ring_;
  uint32_t slot_;
  uint32_t posted_ = 0;
  uint32_t received_ = 0;
};

}  // namespace sdp::shm
