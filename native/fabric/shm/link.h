#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "fabric/os/client_ports.h"
#include "fabric/os/peer_user.h"
#include "fabric/os/poller.h"
#include "fabric/shm/mailbox.h"
#include "fabric/shm/pool.h"
#include "fabric/shm/room_queue.h"

namespace sdp::shm {

class Pair;
class ListenerState;

// All the connections between one client loop and one listener: a Unix socket, and memory with a slot for
// each. The fabric and each of its pairs share it.
class Link final : public std::enable_shared_from_this<Link>, private Poller::Watcher {
 public:
  // A server's link has a `listenerState`.
  static std::shared_ptr<Link> open(Poller& poller, Descriptor socket, std::unique_ptr<Region> region,
                                    PeerUser peerUser, std::shared_ptr<ListenerState> listenerState);
  ~Link();

  Side side() const { return side_; }
  const PeerUser& peerUser() const { return peerUser_; }
  Region& region() { return *region_; }
  Pool& pool() { return pool_; }
  RoomQueue& roomQueue() { return roomQueue_; }
  // A client's first connections may be made before the server has said.
  bool peerHasArena();
  ListenerState* listenerState() { return listenerState_.get(); }

  // For the client. A retired link, whose listener has closed, takes no new connection.
  bool reusable() const {
    return socket_ && !retired_ && (!freeSlots_.empty() || slots_.size() < kSlotCount);
  }
  void retire() { retired_ = true; }
  // Whether a request was given up unanswered, and the server has answered none since.
  bool stalled() const { return stalled_; }
  // Asked before the socket is read, until the server has answered a request. A failure ends the link.
  std::function<Failure(const Descriptor&)> readRefusal;
  Opened<Pair> dial(const Address& local, const Address& peer, QueuePairEvents& events);

  // For its pairs.
  void notifyPeer(uint32_t slot, Half& own);
  void examineLater(uint32_t slot) { due_.push_back(slot); }
  void onRequestSent(uint32_t slot);
  // Until the peer has closed too, it may write to the `posted` buffers, and knows the client by `port`.
  void detach(uint32_t slot, std::vector<uint32_t> posted, std::unique_ptr<ClientPorts::Lease> port,
              bool peerKnowsOfIt);
  // Tells the peer what has become of a message of `slot` that lies in this end's arena.
  void markRecord(uint32_t slot, std::byte* message, RecordState state);
  bool isUp() const { return static_cast<bool>(socket_); }
  void shutDownIfFaulted() {
    if (isUp() && region_->faulted()) shutDown(noSharedMemory());
  }

  // For the fabric.
  bool poll();
  bool arm();
  bool finished() const;
  bool needsTrim() const {
    return pool_.needsTrim() || roomQueue_.needsTrim() || (side_ == Side::kClient && pairs_ == 0);
  }
  void trim();

 private:
  struct SlotState {
    Pair* pair = nullptr;
    std::vector<uint32_t> quarantine;  // the buffers still posted when the pair was destroyed
    std::unique_ptr<ClientPorts::Lease> port;
    uint32_t generation = 0;
    bool awaitsClose = false;
    bool awaitsAnswer = false;
  };

  Link(Poller& poller, Descriptor socket, std::unique_ptr<Region> region, PeerUser peerUser,
       std::shared_ptr<ListenerState> listenerState);
  void onReadable() override;
  bool pollMailbox();
  Slot* slotAt(uint32_t slot);
  void ringDoorbell();
  void examine(uint32_t slot);
  void reclaim(uint32_t slot);
  void takeRequest(uint32_t slot, const Progress& client);
  void shutDown(Failure failure);

  Poller& poller_;
  Descriptor socket_;
  std::unique_ptr<Region> region_;
  std::shared_ptr<ListenerState> listenerState_;
  Side side_;
  Pool pool_;
  RoomQueue roomQueue_;
  Mailbox incoming_;
  Mailbox outgoing_;
  std::vector<SlotState> slots_{1};
  std::vector<uint32_t> freeSlots_;
  std::vector<uint32_t> due_;  // slots to examine although the peer has not posted them
  std::vector<uint32_t> batch_;
  Failure failure_;
  PeerUser peerUser_;
  uint32_t pairs_ = 0;
  uint32_t unanswered_ = 0;
  uint32_t idleTrims_ = 0;
  bool answered_ = false;
  bool retired_ = false;
  bool stalled_ = false;
  bool peerHasArena_ = false;
};

}  // namespace sdp::shm
