#pragma once

#include "fabric/shm/block_pool.h"
#include "fabric/shm/control.h"
#include "fabric/shm/layout.h"

namespace sdp::shm {

class Link;

// One end of a connection on a link. A message lies in its sender's memory until it has been read, so a
// posted buffer here is only a size: the credit for one message.
class Pair final : public QueuePair, public SideChannel {
 public:
  // The dialling end. Its connect() presents `ticket` and `proof`.
  Pair(std::shared_ptr<Link> link, uint32_t id, uint64_t ticket, Descriptor proof);
  // The accepting end.
  Pair(std::shared_ptr<Link> link, uint32_t id);
  ~Pair() override;

  void connect(Bytes request) override;
  Failure open(QueuePairEvents& events, const Tuning& tuning) override;
  void accept(Bytes reply) override;
  void reject(Cause cause) override;
  void setEvents(QueuePairEvents& events) override { events_ = &events; }
  // The addresses are those of the kernel's connection, which this layer never sees.
  Address localAddress() const override { return {}; }
  Address peerAddress() const override { return {}; }

  Failure allocate(uint32_t size, Buffer& buffer) override;
  void release(Buffer buffer) override { discardMessage(buffer); }
  bool sharesMemory() override { return true; }
  void discardMessage(Buffer& buffer) override;
  void postReceive(Buffer buffer) override;

  MutableBytes beginSend(uint32_t least, uint32_t wanted) override;
  void copyBulk(MutableBytes to, Bytes from) override;
  void commitSend() override;
  void flush() override;
  bool drained() override { return true; }

  SideChannel* sideChannel() override { return this; }
  void setEvents(SideChannelEvents* events) override { sideEvents_ = events; }
  Position& own() override { return slot_.position; }
  const Position& peer() const override { return *peer_; }
  bool requestMemory(size_t size) override;
  bool awaitsMemory() const override;
  void refresh() override;
  void nudge() override;
  void alert() override;
  void handBack() override;

  // The link calls these.
  void onAccepted(Bytes reply);
  void onMessage(const Entry& entry, Entry::Kind kind);
  void onNudge();
  size_t copyHandBack(size_t offset, MutableBytes out);
  void onHandedBack(Bytes bytes, bool isLast);
  void onRoom();
  void onClosed(const Failure& failure);

 private:
  enum class State : uint8_t {
    kNew,
    kDialing,
    kRequested,
    kAccepted,  // onEstablished is due
    kEstablished,
    kClosed,
  };

  bool connected() const { return state_ == State::kAccepted || state_ == State::kEstablished; }
  void announceEstablished();
  void detachSideChannel();

  std::shared_ptr<Link> link_;
  uint32_t id_;
  Slot& slot_;
  const Position* peer_;
  QueuePairEvents* events_ = nullptr;
  SideChannelEvents* sideEvents_ = nullptr;
  uint64_t ticket_ = 0;
  Descriptor proof_;
  std::array<uint32_t, kMaxPostedReceives> postedSizes_{};
  uint32_t posted_ = 0;
  uint32_t used_ = 0;
  uint32_t released_ = 0;
  State state_;
  bool starved_ = false;
};

}  // namespace sdp::shm
