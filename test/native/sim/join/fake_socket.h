#pragma once

#include <cerrno>

#include "sdp/byte_queue.h"
#include "sdp/join/kernel_socket.h"
#include "sim/join/process.h"

namespace sdp::testing::joining {

// One end of a TCP connection, as Linux has it.
class FakeSocket final : public join::KernelSocket {
 public:
  explicit FakeSocket(Process& process) : process_(process) {}
  void connect(FakeSocket& peer) { peer_ = &peer; }

  uint64_t sent() const override { return afterPreemption(sent_); }
  uint64_t received() const override { return afterPreemption(received_); }
  bool countOthersWrites() override { return false; }

  int64_t send(const Gather& bytes) override {
    if (!enter()) return -EAGAIN;
    if (error_ != 0) return traced("  send", -std::exchange(error_, 0));
    if (reset_ || shutDown_) return traced("  send", -EPIPE);
    std::vector<std::byte> copy(std::min<uint64_t>(bytes.size(), sendBuffer_ - inFlight()));
    if (copy.empty()) return traced("  send", bytes.size() == 0 ? 0 : -EAGAIN);
    Gather(bytes).take(copy);
    process_.check(peer_->incoming_.appendPaidFor(copy), "the heap has room");
    sent_ += copy.size();
    onMoved();
    return traced("  send", static_cast<int64_t>(copy.size()));
  }

  int64_t receive(MutableBytes out) override {
    if (!enter()) return -EAGAIN;
    if (queued() == 0) return traced("  receive", emptyResult());
    const size_t count = incoming_.take(out.first(std::min(out.size(), queued())));
    received_ += count;
    peer_->onMoved();
    return traced("  receive", static_cast<int64_t>(count));
  }

  int64_t peek() override { return !enter() ? -EAGAIN : traced("  peek", queued() > 0 ? 1 : emptyResult()); }
  size_t unread() override { return enter() ? queued() : 0; }

  int shutDown() override {
    if (!enter()) return 0;
    shutDown_ = true;
    onMoved();
    return static_cast<int>(traced("  shutdown", reset_ ? -ENOTCONN : 0));
  }

  void setResetOnClose(bool on) override {
    if (enter()) resetOnClose_ = traced("  reset on close", on ? 1 : 0) != 0;
  }
  void makeRoomToReceive(size_t size) override {
    if (enter() && grows_) receiveBuffer_ += size;
    peer_->onMoved();
  }
  void makeRoomToSend(size_t size) override {
    if (enter() && grows_) sendBuffer_ += size;
  }

  // By its last holder.
  void close() {
    if (std::exchange(closed_, true)) return;
    shutDown_ = true;
    if (resetOnClose_ || queued() > 0) abort();
    onMoved();
  }

  // Takes some of what is on its way to the peer there. False if nothing can move.
  bool deliver() {
    FakeSocket& peer = *peer_;
    const uint64_t count = std::min<uint64_t>(inFlight(), peer.receiveBuffer_ - peer.queued());
    if (!resetDue_ && (reset_ || peer.reset_)) return false;
    if (std::exchange(resetDue_, false)) {
      if (!peer.reset_ && !(peer.gotFin_ && gotFin_)) peer.error_ = peer.gotFin_ ? EPIPE : ECONNRESET;
      peer.reset_ = true;
    } else if (count > 0 && peer.closed_) {
      peer.abort();
    } else if (count > 0) {
      peer.arrived_ += prompt_ || random().percent(50) ? count : random().between(1, count);
    } else if (shutDown_ && inFlight() == 0 && !peer.gotFin_) {
      peer.gotFin_ = true;
    } else {
      return false;
    }
    process_.run.moves++;
    return true;
  }

  // As epoll has them.
  bool readable() const { return queued() > 0 || gotFin_ || reset_; }
  bool writable() const { return reset_ || shutDown_ || 3 * inFlight() <= 2 * sendBuffer_; }

  uint64_t inFlight() const { return sent_ - peer_->arrived_; }
  bool isPrompt() const { return prompt_; }
  bool isClosed() const { return closed_; }
  bool isShutDown() const override { return shutDown_; }
  bool isConnected() const { return !reset_ && !(shutDown_ && gotFin_); }

 private:
  Random& random() const { return process_.run.random; }
  size_t queued() const { return arrived_ - received_; }
  uint64_t afterPreemption(const uint64_t& count) const {
    process_.mayBePreempted();
    return count;
  }
  bool enter() {
    process_.mayBePreempted();
    return !process_.dead;
  }
  int64_t traced(const char* call, int64_t result) const {
    process_.trace(call, result);
    return result;
  }

  int64_t emptyResult() {
    if (gotFin_) return 0;
    return error_ != 0 ? -std::exchange(error_, 0) : reset_ ? 0 : -EAGAIN;
  }
  void abort() {
    resetDue_ = !reset_;
    reset_ = true;
  }
  void onMoved() {
    process_.run.moves++;
    while (prompt_ && deliver()) {
    }
  }

  Process& process_;
  FakeSocket* peer_ = nullptr;
  size_t sendBuffer_ = random().pick({100, 3000, 20'000, 200'000});
  size_t receiveBuffer_ = random().pick({100, 3000, 20'000, 200'000});
  bool prompt_ = random().percent(60);  // as loopback is, unless the kernel has put its work off
  bool grows_ = random().percent(40);
  Budget unlimited_;
  ByteQueue incoming_{unlimited_};  // those that have arrived, and then those in flight
  uint64_t sent_ = 0;
  uint64_t arrived_ = 0;
  uint64_t received_ = 0;
  int error_ = 0;
  bool shutDown_ = false;
  bool gotFin_ = false;
  bool closed_ = false;
  bool resetOnClose_ = false;
  bool resetDue_ = false;
  bool reset_ = false;
};

}  // namespace sdp::testing::joining
