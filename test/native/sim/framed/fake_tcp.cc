#include "sim/framed/fake_tcp.h"

namespace sdp::testing::framing {

bool FakeTcp::enter() {
  if (!isClosed()) beforeCall();
  return !isClosed();
}

// Writing.

int64_t FakeTcp::send(const Gather& bytes) {
  if (!enter()) return -EPIPE;
  if (error_ != 0) return run_.trace(host_, "  send", -std::exchange(error_, 0));
  if (reset_ || shutDown_) return run_.trace(host_, "  send", -EPIPE);
  size_t count = std::min(bytes.size(), freeToSend());
  if (count > 0 && run_.random.percent(shortPercent_)) count = run_.random.between(1, count);
  wantsRoom_ = wantsRoom_ || count < bytes.size();
  if (count == 0 && bytes.size() > 0) return -EAGAIN;
  written_.resize(written_.size() + count);
  Gather(bytes).take(std::span(written_).last(count));
  run_.moves++;
  return run_.trace(host_, "  send", static_cast<int64_t>(count), static_cast<int64_t>(bytes.size()));
}

int64_t FakeTcp::sendUrgent(std::byte byte) {
  const iovec piece{&byte, 1};
  if (const int64_t result = send(Gather({&piece, 1})); result != 1) return result;
  sentUrgentAt_ = written_.size() - 1;
  run_.trace(host_, "  as urgent", static_cast<int64_t>(byte));
  return 1;
}

int FakeTcp::shutDown() {
  if (!enter()) return 0;
  shutDown_ = true;
  onChange();
  return static_cast<int>(run_.trace(host_, "  FIN", reset_ ? -ENOTCONN : 0));
}

size_t FakeTcp::unacknowledged() {
  return enter() ? written_.size() - acknowledged_ + (shutDown_ && !finAcknowledged_ ? 1 : 0) : 0;
}

size_t FakeTcp::sendRoom() {
  const size_t free = !enter() || reset_ ? sendBuffer_ : freeToSend();
  return free < 1024 ? 0 : free / 2;
}

void FakeTcp::makeRoomToSend(size_t size) {
  if (enter() && sendBuffer_ / 2 < kMostSendRoom)
    sendBuffer_ = 2 * std::min(size + sendBuffer_ / 2, kMostSendRoom);
}

bool FakeTcp::writable() {
  if (reset_ || shutDown_ || hasRoom()) return true;
  wantsRoom_ = true;
  return false;
}

// Reading.

// A read skips an urgent byte that it begins at, and stops at any other.
std::pair<uint64_t, uint64_t> FakeTcp::nextToRead() const {
  if (urgent_ == Urgent::kNone || urgentAt_ >= arrived_) return {copied_, arrived_};
  return urgentAt_ == copied_ ? std::pair(copied_ + 1, arrived_) : std::pair(copied_, urgentAt_);
}

int64_t FakeTcp::emptyResult() {
  if (gotFin_) return 0;
  return error_ != 0 ? -std::exchange(error_, 0) : reset_ ? 0 : -EAGAIN;
}

int64_t FakeTcp::receive(MutableBytes out) {
  if (!enter()) return -EAGAIN;
  if (out.empty()) return 0;
  const auto [from, to] = nextToRead();
  const size_t count = std::min<size_t>(out.size(), to - from);
  std::copy_n(peer_->written_.data() + from, count, out.data());
  copied_ = from + count;
  if (copied_ > urgentAt_) urgent_ = Urgent::kNone;
  if (count > 0) run_.moves++;
  const int64_t result = count > 0 ? static_cast<int64_t>(count) : emptyResult();
  return result == -EAGAIN ? result : run_.trace(host_, "  receive", result);
}

int64_t FakeTcp::peek() {
  if (!enter()) return -EAGAIN;
  const auto [from, to] = nextToRead();
  return from < to ? 1 : emptyResult();
}

size_t FakeTcp::unread() {
  if (!enter()) return 0;
  return (urgent_ != Urgent::kNone ? std::min(urgentAt_, arrived_) : arrived_) - copied_;
}

// After a reset the kernel keeps the mark, but no longer gives out the byte.
std::optional<std::byte> FakeTcp::peekUrgent() {
  if (!enter() || urgent_ != Urgent::kArrived || (reset_ && !gotFin_)) return std::nullopt;
  return peer_->written_[urgentAt_];
}

void FakeTcp::dropUrgent() {
  if (peekUrgent()) urgent_ = Urgent::kTaken;
}

void FakeTcp::makeRoomToReceive(size_t size) {
  if (enter()) receiveBuffer_ = std::clamp<size_t>(2 * size + (1 << 20), receiveBuffer_, 3 << 20);
}

bool FakeTcp::readable() const {
  const auto [from, to] = nextToRead();
  return from < to || gotFin_ || reset_;
}

// Closing.

void FakeTcp::setResetOnClose(bool on) {
  if (on != resetOnClose_ && enter()) resetOnClose_ = run_.trace(host_, "  reset on close", on ? 1 : 0) != 0;
}

// An urgent byte that no read has passed counts as unread.
void FakeTcp::close() {
  if (isClosed()) return;
  closedAt_ = run_.now;
  wasMadeToReset_ = urgent_ != Urgent::kNone && arrived_ == copied_ + 1;
  const bool resets = resetOnClose_ || programLingersZero || arrived_ > copied_;
  run_.trace(host_, "  closed; resets, with unread", resets ? 1 : 0,
             static_cast<int64_t>(arrived_ - copied_));
  resets ? abort() : void(shutDown_ = true);
}

void FakeTcp::abort() {
  resetDue_ = !reset_;
  reset_ = true;
}

// The network.

size_t FakeTcp::sendable() const {
  const size_t held = peer_->arrived_ - peer_->copied_;
  const size_t window = peer_->receiveBuffer_ - std::min(peer_->receiveBuffer_, held);
  return std::min<size_t>(written_.size() - peer_->arrived_, peer_->isClosed() ? SIZE_MAX : window);
}

bool FakeTcp::transmit() {
  FakeTcp& peer = *peer_;
  Random& random = run_.random;
  const size_t size = peer.reset_ ? 0 : sendable();
  const bool owesAck = peer.acknowledged_ < arrived_ || (gotFin_ && !peer.finAcknowledged_);
  const bool owesFin = shutDown_ && peer.arrived_ == written_.size() && !peer.gotFin_;
  if (resetDue_) {
    // Some of what was sent before the reset is still ahead of it.
    if (size > 0 && !peer.isClosed() && random.percent(50)) peer.onSegment(random.between(1, size));
    resetDue_ = false;
    peer.onReset();
  } else if (reset_ || peer.reset_ || (size == 0 && !owesFin && !owesAck)) {
    return false;
  } else if (size > 0) {
    if (owesAck) peer.onAcknowledged();
    peer.onSegment(random.percent(70) ? size : random.between(1, size));
  } else if (owesFin) {
    peer.onAcknowledged();
    peer.gotFin_ = true;
    run_.trace(peer.host_, "  (FIN arrives)");
    peer.onChange();
  } else {
    peer.onAcknowledged();
  }
  run_.moves++;
  return true;
}

void FakeTcp::onSegment(size_t size) {
  run_.trace(host_, "  (segment arrives)", static_cast<int64_t>(size));
  wasMadeToReset_ = wasMadeToReset_ || isClosed();
  if (isClosed()) return abort();
  const std::optional<uint64_t> pointer = peer_->sentUrgentAt_;
  const bool isNew = pointer >= arrived_ && (urgent_ == Urgent::kNone || pointer > urgentAt_);
  if (isNew && *pointer < arrived_ + size + UINT16_MAX) {
    // The earlier urgent byte becomes part of the stream, unless the reads are just at it.
    if (urgent_ != Urgent::kNone && urgentAt_ == copied_ && copied_ != arrived_) copied_++;
    urgent_ = Urgent::kAnnounced;
    urgentAt_ = *pointer;
  }
  arrived_ += size;
  if (urgent_ == Urgent::kAnnounced && urgentAt_ < arrived_) urgent_ = Urgent::kArrived;
  onChange();
}

void FakeTcp::onAcknowledged() {
  acknowledged_ = peer_->arrived_;
  const bool changedState = std::exchange(finAcknowledged_, peer_->gotFin_) != peer_->gotFin_;
  if ((hasRoom() && std::exchange(wantsRoom_, false)) || changedState) onChange();
}

void FakeTcp::onReset() {
  if (reset_ || (gotFin_ && finAcknowledged_)) return;
  run_.trace(host_, "  (reset arrives)");
  error_ = gotFin_ && !shutDown_ ? EPIPE : ECONNRESET;
  reset_ = true;
  onChange();
}

}  // namespace sdp::testing::framing
