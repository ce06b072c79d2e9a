#pragma once

#include <functional>

#include "sdp/framed/tcp.h"
#include "sim/framed/run.h"

namespace sdp::testing::framing {

// One end of a TCP connection between two hosts, as Linux has it.
class FakeTcp final : public framed::TcpSocket {
 public:
  // What Linux gives a new connection on Ethernet.
  static constexpr size_t kUsualSendBuffer = 87'040;

  FakeTcp(Run& run, int host) : run_(run), host_(host) {}
  void connect(FakeTcp& peer) { peer_ = &peer; }

  uint64_t sent() const override { return written_.size(); }
  uint64_t received() const override { return copied_; }
  bool countOthersWrites() override { return false; }
  int64_t send(const Gather& bytes) override;
  int64_t receive(MutableBytes out) override;
  int64_t peek() override;
  size_t unread() override;
  int shutDown() override;
  bool isShutDown() const override { return shutDown_; }
  void setResetOnClose(bool on) override;
  void makeRoomToReceive(size_t size) override;
  void makeRoomToSend(size_t size) override;

  int64_t sendUrgent(std::byte byte) override;
  std::optional<std::byte> peekUrgent() override;
  void dropUrgent() override;
  bool atMark() override { return enter() && urgent_ != Urgent::kNone && urgentAt_ == copied_; }
  bool isOver() override { return !enter() || reset_ || (gotFin_ && finAcknowledged_); }
  size_t unacknowledged() override;
  size_t sendRoom() override;
  size_t receiveRoom() override { return receiveBuffer_; }
  size_t mostSendRoom() override { return kMostSendRoom; }
  bool programResets() const override { return programLingersZero; }

  // By its last holder, or by that one's death. Later calls have no effect.
  void close();
  // Takes one packet to the peer. False if there is none.
  bool transmit();

  // As level-triggered epoll has them.
  bool readable() const;
  bool writable();
  bool hungUp() const { return reset_ || (shutDown_ && gotFin_); }

  bool hasUsualRoom() const { return sendBuffer_ >= kUsualSendBuffer && !isShortOfMemory(); }
  bool isShortOfMemory() const { return shortPercent_ > 0; }
  bool isClosed() const { return closedAt_ != kNever; }
  Time closedAt() const { return closedAt_; }
  // Whether bytes came after the close, or an urgent byte was all that lay unread then.
  bool wasMadeToReset() const { return wasMadeToReset_; }

  bool programLingersZero = false;
  // Anything may happen between two system calls.
  std::function<void()> beforeCall = [] {};
  // As edge-triggered epoll would report.
  std::function<void()> onChange = [] {};

 private:
  static constexpr size_t kMostSendRoom = 212'992;
  enum class Urgent : uint8_t { kNone, kAnnounced, kArrived, kTaken };

  bool enter();
  size_t freeToSend() const { return sendBuffer_ - std::min(sendBuffer_, written_.size() - acknowledged_); }
  bool hasRoom() const { return 2 * freeToSend() >= written_.size() - acknowledged_; }
  size_t sendable() const;
  std::pair<uint64_t, uint64_t> nextToRead() const;
  int64_t emptyResult();
  void onSegment(size_t size);
  void onAcknowledged();
  void onReset();
  void abort();

  Run& run_;
  int host_;
  FakeTcp* peer_ = nullptr;
  size_t sendBuffer_ = run_.random.pick<size_t>({4608, 20'000, kUsualSendBuffer, kUsualSendBuffer, 1 << 20});
  size_t receiveBuffer_ = run_.random.pick({2304, 20'000, 65'536, 65'536, 1 << 20});
  // The chance that the kernel takes less than its buffer has room for, as when it is short of memory.
  uint32_t shortPercent_ = run_.random.pick({0, 0, 0, 10});

  std::vector<std::byte> written_;  // all, from the first
  uint64_t acknowledged_ = 0;
  std::optional<uint64_t> sentUrgentAt_;
  uint64_t arrived_ = 0;
  uint64_t copied_ = 0;
  uint64_t urgentAt_ = 0;
  Urgent urgent_ = Urgent::kNone;
  Time closedAt_ = kNever;
  int error_ = 0;
  bool wantsRoom_ = false;  // only then does an acknowledgement wake anyone
  bool shutDown_ = false;
  bool finAcknowledged_ = false;
  bool gotFin_ = false;
  bool resetOnClose_ = false;
  bool wasMadeToReset_ = false;
  bool resetDue_ = false;
  bool reset_ = false;
};

}  // namespace sdp::testing::framing
