#include "sdp/join/writer.h"

namespace sdp::join {
namespace {

// On loopback, a write of up to this size reaches its reader in one piece, and programs rely on that.
constexpr size_t kLargestWholeWrite = 64 << 10;
// A reader that takes nothing for so long has stalled.
constexpr Time kStallTime = std::chrono::milliseconds(4);

}  // namespace

// A writer that stays ahead of its reader would keep the kernel's buffers full, and so never get back to SDP.
// So once it has filled those too, it is paced: it waits for room on SDP for as long as the reader keeps
// reading. It was being made to wait anyway, and gets the kernel's room again as soon as the reader stalls.
int64_t Writer::write(Gather& bytes) {
  const size_t size = bytes.size();
  if (room() < size || !diverting_) paths_.refresh();
  if (paths_.error != 0) return -paths_.takeError();
  if (broken_) return takePipeError(), -EPIPE;
  // Even an empty write reports a reset.
  if (ended()) {
    const int64_t result = paths_.kernel.send(Gather({}));
    return result < 0 && result != -EAGAIN ? result : -EPIPE;
  }
  sendOwed();
  if (size == 0) return paths_.kernel.send(bytes);

  // TCP would take such a write whole, now that its reader has caught up.
  if (paced_ && size <= kLargestWholeWrite && size > room() && !isPeerBehind()) paced_ = false;
  const size_t done = divert(bytes);
  int64_t rest = bytes.size() > 0 ? -EAGAIN : 0;
  if (bytes.size() > 0) {
    if (!stopped_) paths_.connection.onOverflow(bytes.size());
    if (owed_.empty() && !paced_) rest = overflow(bytes);
  }
  const size_t total = done + std::max<int64_t>(rest, 0);
  waiting_ = total < size && (rest >= 0 || rest == -EAGAIN);
  if (waiting_) onWaiting();
  if (total == 0) return rest;
  paths_.keepError(rest);
  return static_cast<int64_t>(total);
}

bool Writer::requestMemory(size_t size) {
  if (paths_.side() == nullptr || !mayDivert()) return false;
  size = std::min(size, room());
  return size > kSmallPayload && paths_.side()->requestMemory(size);
}

[[gnu::hot]] size_t Writer::room() const {
  const size_t granted = paths_.connection.room();
  if (!staysClose_) return granted;
  return std::min<uint64_t>(granted,
                            kLargestWholeWrite - std::min<uint64_t>(kLargestWholeWrite, unreadByPeer()));
}

[[gnu::hot]] bool Writer::mayDivert() const {
  if (stopped_ || paths_.own().has(Position::kMixed) ||
      paths_.peer().has(Position::kClosed | Position::kDraining))
    return false;
  return diverting_ || unreadByPeer() == 0;
}

size_t Writer::divert(Gather& bytes) {
  const size_t most = mayDivert() ? room() : 0;
  if (most == 0 || bytes.size() == 0) return 0;
  if (most < bytes.size() && bytes.size() <= kLargestWholeWrite && !paced_) return 0;
  if (!std::exchange(diverting_, true)) {
    paths_.kernel.countOthersWrites();
    paths_.own().runStart.store(paths_.kernel.sent(), std::memory_order_release);
    paths_.own().set(Position::kDiverting);
  }
  const size_t count = paths_.connection.send(bytes, most);
  sdpSent_ += count;
  return count;
}

void Writer::noticeOthersWrites() {
  if (paths_.kernel.countOthersWrites() && diverting_) paths_.own().set(Position::kMixed);
}

int64_t Writer::overflow(const Gather& bytes) {
  if (diverting_) {
    noticeOthersWrites();
    diverting_ = false;
    paths_.own().set(Position::kDiverting, false);
  }
  const int64_t count = paths_.kernel.send(bytes);
  if (count > 0 && !stopped_) paths_.counters.overflowBytes += count;
  return count;
}

void Writer::onWaiting() {
  if (stopped_ || paths_.connection.state() != Connection::State::kOpen) return;
  waitedLately_ = true;
  if (!std::exchange(paced_, true)) {
    progressSeen_ = peerProgress();
    stall_.start(kStallTime);
  }
  paths_.own().nudgeRequests.fetch_add(1);
}

bool Writer::writable() {
  if (!waiting_ || !owed_.empty()) return false;
  if (broken_ || paths_.error != 0) return true;
  if (paced_) paths_.own().nudgeRequests.fetch_add(1);
  return mayDivert() && room() > 0;
}

uint64_t Writer::unreadByPeer() const {
  if (resent_) return 0;
  return sdpSent_ - std::min(sdpSent_, paths_.peer().sdpRead.load(std::memory_order_acquire));
}

bool Writer::isPeerBehind() const {
  return unreadByPeer() > 0 || paths_.peer().kernelRead < paths_.kernel.sent();
}

uint64_t Writer::peerProgress() const { return paths_.peer().sdpRead + paths_.peer().kernelRead; }

Time Writer::run(Time now) {
  sendOwed();
  sendFinIfDue();
  if (stall_.expired(now)) {
    const bool moved = std::exchange(progressSeen_, peerProgress()) != peerProgress();
    // If the reader has read all that SDP carried, then it is SDP that lacks room, and waiting won't help.
    paced_ = moved && (std::exchange(waitedLately_, false) || waiting_) && (isPeerBehind() || !waiting_);
    paced_ ? stall_.restart() : stall_.stop();
    stall_.expired(now);
  }
  return stall_.deadline();
}

int Writer::shutDown() {
  paths_.refresh();
  // The kernel would have had a reset, if it had known of the bytes that the peer left unread.
  const int result = broken_ ? -ENOTCONN : 0;
  if (ended()) return result;
  fin_ = Fin::kHeld;
  waiting_ = false;
  announceEnd();
  if (owed_.empty() && (broken_ || unreadByPeer() == 0)) {
    fin_ = Fin::kSent;
    return std::min(paths_.kernel.shutDown(), result);
  }
  paths_.nudge();
  return result;
}

void Writer::onAlreadyShutDown() {
  fin_ = Fin::kSent;
  announceEnd();
}

// Also during a leave, since a peer that has not heard of that yet takes an unannounced FIN for a death.
void Writer::announceEnd() {
  Position& own = paths_.own();
  noticeOthersWrites();
  if (!own.has(Position::kStopped)) own.kernelSent.store(paths_.kernel.sent(), std::memory_order_relaxed);
  own.set(Position::kEnded);
  if (!stopped_ && paths_.connection.state() == Connection::State::kOpen) paths_.connection.end();
}

void Writer::sendFinIfDue() {
  if (fin_ != Fin::kHeld || !owed_.empty() || broken_ || unreadByPeer() > 0) return;
  fin_ = Fin::kSent;
  paths_.kernel.shutDown();
}

// The reset that was set up for them stays, and no FIN may come before it.
void Writer::dropOwed() {
  broken_ = broken_ || !owed_.empty();
  owed_.clear();
}

void Writer::onClose() {
  if (fin_ != Fin::kHeld || !owed_.empty() || broken_) return;
  fin_ = Fin::kSent;
  paths_.kernel.shutDown();
}

// The kernel resets a connection whose reader goes with bytes unread, but it can't know of those on SDP.
void Writer::onPeerGone() {
  if (broken_) return;
  const Position& peer = paths_.peer();
  const bool leftUnread = unreadByPeer() > 0 || (!resent_ && peer.has(Position::kHoldsPeeked));
  const bool lost = leftUnread && !peer.has(Position::kClosedUnread);
  stopped_ = true;
  paced_ = false;
  stall_.stop();
  if (!lost) {
    resent_ = true;
    return;
  }
  broken_ = true;
  // After a FIN, a reset shows only as EPIPE.
  hasPipeError_ = peer.has(Position::kClosed | Position::kEnded);
  if (!hasPipeError_ && !paths_.hasReportedReset) paths_.error = ECONNRESET;
  // If it is only the link that has failed, the peer must not take the stream for whole.
  paths_.kernel.setResetOnClose(true);
}

void Writer::stopDiverting() {
  noticeOthersWrites();
  stopped_ = true;
  paced_ = diverting_ = false;
  stall_.stop();
  paths_.own().set(Position::kDiverting, false);
}

void Writer::stop() {
  stopDiverting();
  paths_.own().kernelSent.store(paths_.kernel.sent(), std::memory_order_relaxed);
  paths_.own().set(Position::kStopped);
}

// Returns the result that stopped it, or 0.
int64_t Writer::sendQueued(ByteQueue& bytes) {
  while (!bytes.empty()) {
    const iovec piece = toIovec(bytes.front());
    const int64_t count = paths_.kernel.send(Gather({&piece, 1}));
    paths_.keepError(count);
    if (count < 0) return count;
    bytes.drop(count);
  }
  return 0;
}

uint64_t Writer::resend(ByteQueue& bytes, bool mayOwe) {
  const size_t size = bytes.size();
  resent_ = true;
  if (size > 0) paths_.kernel.makeRoomToSend(size);
  if (sendQueued(bytes) == -EAGAIN && mayOwe) {
    // If this process dies with them, the peer must not take the stream for whole.
    paths_.kernel.setResetOnClose(true);
    owed_.prepend(bytes);
  }
  const size_t count = size - bytes.size();
  bytes.clear();
  return count;
}

void Writer::sendOwed() {
  if (owed_.empty()) return;
  const int64_t result = sendQueued(owed_);
  if (result == 0) paths_.kernel.setResetOnClose(false);
  if (result != -EAGAIN) owed_.clear();
}

}  // namespace sdp::join
