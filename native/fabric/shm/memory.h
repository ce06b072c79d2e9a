#pragma once

#include "fabric/budget.h"
#include "fabric/shm/block_pool.h"
#include "fabric/shm/control.h"
#include "fabric/shm/layout.h"
#include "fabric/shm/peer_process.h"

namespace sdp::shm {

class Links;

// All the segments of one link, this side's and the peer's. Both count against the budget.
//
// A new segment is used only once the peer has said that it has mapped it. So whatever has been sent is
// within the peer's reach, even if this process dies at that moment.
class LinkMemory {
 public:
  LinkMemory(Links& links, const PeerProcess& peer, Layout layout);

  // The first segments. `file` is for the peer.
  Failure open(Descriptor& file);
  Failure mapPeer(const Descriptor& file);
  Layout layout() const { return layout_; }
  const FirstSegment& own() const { return own_; }
  const FirstSegment& peer() const { return peer_; }

  // The bytes beyond the first segments.
  uint64_t grown() const {
    return account_.bytes() - std::min<uint64_t>(account_.bytes(), layout_.sizeOfBothSides());
  }
  BlockPool& pool() { return pool_; }
  // Offers the peer another segment, with room for a message of `size` bytes, if the budget allows one.
  void grow(ControlSocket& control, uint32_t size);
  bool awaitsAnswer() const { return offered_.has_value(); }
  // True once for each offer, so that a peer which is stopped costs a single wait.
  bool beginWaiting() { return offered_ && !std::exchange(hasWaited_, true); }
  bool needsTrim() const { return pool_.segmentCount() > 1 || refused_; }
  void trim(ControlSocket& control);

  // One of the peer's blocks, which stays mapped until release(). Null if there is no such place.
  std::byte* acquire(uint32_t segment, uint32_t offset, uint32_t length);
  void release(uint32_t segment) { peers_[segment].blocks--; }

  // For the three types that concern segments. False if the peer has broken the rules.
  [[nodiscard]] bool handle(ControlSocket& control, const ControlMessage& message, const Descriptor& file);

 private:
  struct PeerSegment {
    Segment segment;
    uint32_t blocks = 0;
  };

  bool tryGrowing(uint64_t size);
  bool mapSegment(uint32_t index, uint64_t size, const Descriptor& file);

  Links& links_;
  const PeerProcess& peerProcess_;
  Account account_;
  BlockPool pool_;
  Layout layout_;
  FirstSegment own_;
  FirstSegment peer_;
  std::array<PeerSegment, kMaxSegments> peers_;
  std::optional<uint32_t> offered_;
  bool hasWaited_ = false;
  bool refused_ = false;  // until the next trim, so that each write doesn't ask again
};

}  // namespace sdp::shm
