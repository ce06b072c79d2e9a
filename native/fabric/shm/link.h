#pragma once

#include <memory>
#include <vector>

#include "fabric/os/poller.h"
#include "fabric/shm/mailbox.h"
#include "fabric/shm/pool.h"

namespace sdp::shm {

class Pair;
class Service;

// All the connections between one client loop and one listener: a Unix socket, and memory with a slot for
// each. The fabric and each of its pairs share it.
class Link final : public std::enable_shared_from_this<Link>, private Poller::Watcher {
 public:
  // A server's link has a `service`.
  static std::shared_ptr<Link> open(Poller& poller, Descriptor socket, std::unique_ptr<Region> region,
                                    uint32_t peerUser, std::shared_ptr<Service> service);
  ~Link();

  Side side() const { return side_; }
  uint32_t peerUser() const { return peerUser_; }
  Region& region() { return *region_; }
  Pool& pool() { return pool_; }
  Service* service() { return service_.get(); }

  // Client: whether to dial on it, and one dial.
  bool reusable() const {
    return socket_ && !retired_ && (!freeSlots_.empty() || slots_.size() < kSlotCount);
  }
  void retire() { retired_ = true; }
  Opened<QueuePair> dial(const Address& local, const Address& peer, QueuePairEvents& events);

  // For its pairs.
  void notifyPeer(uint32_t slot, Half& own);
  void examineLater(uint32_t slot) { due_.push_back(slot); }
  void onRequestSent(uint32_t slot);
  // The peer may yet write to the `posted` buffers, which wait until it has closed too.
  void detach(uint32_t slot, std::vector<Buffer> posted, bool peerKnowsOfIt);

  // For the fabric.
  bool poll();
  bool arm() { return due_.empty() && (!socket_ || incoming_.sleep()); }
  bool finished() const;
  bool untidy() const { return pool_.untidy() || (side_ == Side::kClient && pairs_ == 0); }
  void tidy();

 private:
  struct SlotState {
    Pair* pair = nullptr;
    std::vector<Buffer> quarantine;
    uint32_t generation = 0;
    bool awaitsClose = false;
    bool awaitsAnswer = false;
  };

  Link(Poller& poller, Descriptor socket, std::unique_ptr<Region> region, uint32_t peerUser,
       std::shared_ptr<Service> service);
  void onReadable() override;
  Slot* slotAt(uint32_t slot);
  void ringDoorbell();
  void examine(uint32_t slot);
  void reclaim(uint32_t slot);
  void takeRequest(uint32_t slot, const Progress& client);
  void shutDown(Failure failure);

  Poller& poller_;
  Descriptor socket_;
  std::unique_ptr<Region> region_;
  std::shared_ptr<Service> service_;
  Side side_;
  Pool pool_;
  Mailbox incoming_;
  Mailbox outgoing_;
  std::vector<SlotState> slots_{1};
  std::vector<uint32_t> freeSlots_;
  std::vector<uint32_t> due_;  // slots with an event of this end's own making
  std::vector<uint32_t> batch_;
  Failure failure_;
  uint32_t peerUser_;
  uint32_t pairs_ = 0;
  uint32_t unanswered_ = 0;
  uint32_t idleTidies_ = 0;
  bool answered_ = false;
  bool retired_ = false;
};

}  // namespace sdp::shm
