#pragma once

#include <compare>
#include <deque>
#include <memory>

#include "fabric/shm/bulk_copy.h"
#include "fabric/shm/memory.h"
#include "fabric/shm/pair.h"
#include "fabric/shm/ring.h"

namespace sdp::shm {

class Links;

// What all the connections between two processes share: memory, a ring each way, a doorbell that wakes the
// peer's program, and a control socket that wakes its background thread and tells of its death.
//
// link.cc has the data path, and link_control.cc all that the control socket carries.
class Link final : public std::enable_shared_from_this<Link> {
 public:
  Link(Links& links, const PeerProcess& peer, Layout layout);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  // The side that begins, and the side that has received its kLink. On success they take `control`.
  Failure begin(std::unique_ptr<ControlSocket>& control);
  Failure answer(std::unique_ptr<ControlSocket>& control, ControlSocket::Received& first);

  const PeerProcess& peer() const { return peer_; }
  bool closed() const { return !control_; }
  Layout layout() const { return memory_.layout(); }
  // The other half of the slots is for the streams that the peer may be opening at this moment.
  bool isFull() const { return inUse_ >= layout().slotCount() / 2; }
  // A kOpen that had to queue behind other messages could lose its proof.
  bool takesConnections() const {
    return !closed() && !retired_ && !peerRetired_ && !isFull() && !control_->hasQueue();
  }
  std::unique_ptr<Pair> dial(uint64_t ticket, Descriptor proof);

  // As Fabric's, for this link alone.
  bool poll();
  bool arm() { return closed() || ring_.arm(); }
  bool needsTrim() const;
  void trim();
  void closeIfUnused();
  uint32_t streamCount() const { return inUse_; }
  uint32_t descriptorCount() const { return closed() ? 0 : peersDoorbell_ ? 3 : 2; }

  // For its pairs, each of which names itself by its id.
  LinkMemory& memory() { return memory_; }
  CopyPolicy& copyPolicy() { return copyPolicy_; }
  Slot& slot(uint32_t id) const { return memory_.own().slots[slotOf(id)]; }
  uint32_t peerId(uint32_t id) const { return ends_[slotOf(id)].peerId; }
  const Slot& peerSlot(uint32_t id) const { return memory_.peer().slots[slotOf(peerId(id))]; }
  // Room for a message of exactly `size` bytes, or none.
  MutableBytes beginMessage(uint32_t id, uint32_t size);
  bool requestMemory(uint32_t id, size_t size);
  void commitMessage();
  void flush();
  void signal(uint32_t id, Entry::Kind kind);
  // Asks for Pair::onRoom() at the next poll that finds room in the ring.
  void callBack(uint32_t id);
  void send(const ControlMessage& message, Descriptor descriptor = {});
  void beginHandBack(uint32_t id);
  std::byte* allocateCell();
  void freeCell(std::byte* cell) { freeCells_.push_back(cell); }
  // The peer has no end of this connection, and never will.
  void forgetPeer(uint32_t id) { ends_[slotOf(id)].peerClosed = true; }
  void close(uint32_t id);

 private:
  friend class Links;

  // This side's end of a connection. It outlives its Pair until the peer has closed too, since the peer may
  // still be reading its slot and its blocks.
  struct End {
    uint32_t id = 0;
    uint32_t peerId = 0;
    Pair* pair = nullptr;
    std::vector<Block> blocks{};  // sent, and not known to be released, oldest first
    uint32_t released = 0;
    bool inUse = false;
    bool awaitsRoom = false;
    bool alerted = false;
    bool peerClosed = false;
  };

  struct Watcher final : Poller::Watcher {
    Watcher(Link& link, void (Link::*handler)()) : link(link), handler(handler) {}
    void onReadable() override { (link.*handler)(); }
    Link& link;
    void (Link::*handler)();
  };

  uint32_t slotOf(uint32_t id) const { return layout().slotOf(id); }
  End* find(uint32_t id);
  End& allocateEnd();
  void freeIfDone(End& end);
  void onPeerClosed(End& end, const Failure& failure = {Cause::kBroken, ECONNRESET});
  bool peerHasClosed(const End& end) const;
  void alertIfClosed(const End& end);
  void drainRing();
  void scanSlots();
  void announceRoom();
  void reclaim(End& end);
  void reclaimNext(size_t count);
  void reclaimInOrder(const End& sender);
  Block allocateBlock(End& end, uint32_t size);
  void onDoorbell();
  void emptyDoorbell();

  Failure watch(std::unique_ptr<ControlSocket>& control);
  Failure openDoorbell(Descriptor& peersEnd);
  Failure onAnswer(ControlSocket::Received& received);
  Failure attachPeer(const Descriptor& file);
  void onControl();
  void sendHandBacks();
  bool handle(ControlSocket::Received& received);
  bool onOpen(const ControlMessage& message, const Descriptor& proof);
  bool onAccept(End& end, const ControlMessage& message);
  void shutDown(const Failure& failure);

  Links& links_;
  PeerProcess peer_;
  bool isOtherUser_;
  LinkMemory memory_;
  Ring ring_;
  Entry draft_{};  // of the message that has been begun
  CopyPolicy copyPolicy_;
  std::unique_ptr<ControlSocket> control_;
  Descriptor doorbell_;
  Descriptor peersDoorbell_;  // empty if doorbell_ serves both ways
  Watcher controlWatcher_{*this, &Link::onControl};
  Watcher doorbellWatcher_{*this, &Link::onDoorbell};
  std::deque<End> ends_;  // by slot
  std::vector<uint32_t> freeSlots_;
  std::vector<uint32_t> awaitingRoom_;
  std::deque<uint32_t> largeSenders_;  // the ids that have lately sent large blocks, oldest first
  std::vector<std::pair<uint32_t, size_t>> handBacks_;  // by id, with the bytes sent so far
  std::deque<std::array<std::byte, kInlineSize>> cells_;
  std::vector<std::byte*> freeCells_;
  uint32_t inUse_ = 0;
  uint32_t closing_ = 0;        // of those, the ends that only wait for the peer
  uint32_t lastReclaimed_ = 0;  // a slot
  uint32_t idleTrims_ = 0;
  uint32_t sleepsAtEmptying_ = 0;
  bool retired_ = false;
  bool peerRetired_ = false;

  // Links' own: whether it is in the list of those that are polled, and how long it has been quiet there.
  bool polled_ = false;
  uint32_t quietPolls_ = 0;
};

}  // namespace sdp::shm
