#include "sdp/join/reader.h"

#include <vector>

namespace sdp::join {
namespace {

constexpr size_t kCollectChunk = 64 << 10;
// More than a window and the kernel's buffers usually hold together.
constexpr size_t kMostCollected = 64 << 20;
constexpr size_t kAlwaysCollected = 256 << 10;

MutableBytes atMost(MutableBytes bytes, uint64_t size) {
  return bytes.first(std::min<uint64_t>(bytes.size(), size));
}

}  // namespace

int64_t Reader::read(MutableBytes out) {
  paths_.refresh();
  size_t done = 0;
  int64_t last = 0;
  while (done < out.size() && !broken_) {
    const MutableBytes rest = out.subspan(done);
    last = held_.empty() && duplicates_ == 0 ? readPaths(rest, done == 0) : readHeld(rest);
    if (last <= 0) break;
    done += last;
  }
  paths_.keepError(last);
  if (done > 0) {
    publish();
    return static_cast<int64_t>(done);
  }
  // An error comes after all the bytes that can still be read.
  if (paths_.error != 0 && (diverted() == 0 || broken_)) return -paths_.takeError();
  if (broken_) return -ECONNRESET;
  return last == -EPIPE || last == 0 ? 0 : -EAGAIN;
}

int64_t Reader::readHeld(MutableBytes out) {
  if (paths_.kernel.received() < heldAt_) return readBefore(heldAt_, out);
  if (!held_.empty()) return static_cast<int64_t>(held_.take(out));
  while (duplicates_ > 0) {
    const int64_t count = paths_.kernel.receive(atMost(out, duplicates_));
    if (count != -EAGAIN) duplicates_ = count > 0 ? duplicates_ - count : 0;
    if (count <= 0) return count;
  }
  return paths_.kernel.receive(out);
}

// The peer writes a byte to the kernel only after it has published all the SDP bytes before it. So each step
// here asks the kernel first and SDP second: whatever the kernel had by then is next, if SDP still has
// nothing.
int64_t Reader::readPaths(MutableBytes out, bool mayEnd) {
  KernelSocket& kernel = paths_.kernel;
  if (paths_.connection.unread() > 0) return readRun(out);
  if (isAtStrayBytes()) return fail(ECONNRESET), -EAGAIN;
  // A reset that follows a held FIN is not seen by reads, as it would not be after a real one.
  if (paths_.side() == nullptr) return atAnnouncedEnd() ? 0 : kernel.receive(out);

  const Position& peer = paths_.peer();
  if (!mayEnd && peer.has(Position::kDiverting) && kernel.received() >= peer.runStart) return -EAGAIN;
  const bool ended = atAnnouncedEnd();
  const int64_t next = ended ? -EAGAIN : mayEnd ? kernel.peek() : 1;
  const size_t waiting = next > 0 ? kernel.unread() : 0;
  const bool stray = waiting > 0 && peer.has(Position::kDiverting | Position::kMixed) &&
                     kernel.received() + waiting > peer.runStart;
  paths_.keepError(next);
  paths_.refresh();
  if (stray) {
    // Somebody has written past the hooks, and nothing tells where in the stream those bytes belong.
    fail(ECONNRESET);
    return -EAGAIN;
  }
  if (paths_.connection.unread() > 0) return readRun(out);
  if (waiting > 0) return kernel.receive(atMost(out, waiting));
  if (next > 0) return -EAGAIN;
  if (next != -EAGAIN || !ended) return next;
  paths_.nudge();  // the peer is holding its FIN until now
  return 0;
}

bool Reader::isAtStrayBytes() const {
  return paths_.peer().has(Position::kMixed) && paths_.kernel.received() >= paths_.peer().runStart;
}

[[gnu::hot]] int64_t Reader::readRun(MutableBytes out) {
  const uint64_t runStart = paths_.peer().runStart.load(std::memory_order_acquire);
  if (paths_.kernel.received() < runStart) return readBefore(runStart, out);
  if (paths_.kernel.received() > runStart) {
    fail(EPROTO);
    return -EAGAIN;
  }
  const size_t count = paths_.connection.read(out);
  sdpRead_ += count;
  return static_cast<int64_t>(count);
}

// For kernel bytes that others follow. If the kernel's connection ends before them, the stream has a gap.
int64_t Reader::readBefore(uint64_t offset, MutableBytes out) {
  const int64_t count = paths_.kernel.receive(atMost(out, offset - paths_.kernel.received()));
  if (count > 0 || count == -EAGAIN) return count;
  fail(count < 0 ? static_cast<int>(-count) : ECONNRESET);
  return -EAGAIN;
}

// After a leave, the peer's FIN is no longer held back, and follows the bytes that it resends.
bool Reader::atAnnouncedEnd() const {
  const Position& peer = paths_.peer();
  return peer.has(Position::kEnded) && !peer.has(Position::kStopped) &&
         paths_.kernel.received() >= peer.kernelSent;
}

// A peer that lies about its other offsets must not make the socket readable while a read would wait.
bool Reader::hasAllUpToEnd() const {
  const Position& peer = paths_.peer();
  if (!peer.has(Position::kEnded) || peer.has(Position::kStopped) || duplicates_ > 0) return false;
  return paths_.kernel.received() + paths_.kernel.unread() >=
         std::max({peer.kernelSent.load(), peer.runStart.load(), heldAt_});
}

bool Reader::readable() const {
  if (broken_) return true;
  if (!held_.empty()) return paths_.kernel.received() >= heldAt_;
  if (duplicates_ > 0) return paths_.error != 0 && diverted() == 0;
  if (paths_.connection.unread() > 0) return paths_.kernel.received() >= paths_.peer().runStart;
  return paths_.error != 0 || atAnnouncedEnd();
}

void Reader::putBack(Bytes bytes) {
  if (held_.empty()) heldAt_ = paths_.kernel.received();
  if (!held_.prepend(bytes)) fail(ENOMEM);
  paths_.own().set(Position::kHoldsPeeked);
}

void Reader::publish() {
  Position& own = paths_.own();
  if (held_.empty() && own.has(Position::kHoldsPeeked)) own.set(Position::kHoldsPeeked, false);
  own.sdpRead.store(sdpRead_, std::memory_order_release);
  own.kernelRead.store(paths_.kernel.received(), std::memory_order_relaxed);
  const uint32_t requests = paths_.peer().nudgeRequests.load(std::memory_order_relaxed);
  if (std::exchange(nudgeRequests_, requests) != requests) paths_.nudge();
}

void Reader::fail(int error) {
  if (std::exchange(broken_, true)) return;
  paths_.error = error;
  paths_.kernel.setResetOnClose(true);
  held_.clear();
}

bool Reader::collect(uint64_t kernelSent) {
  paths_.refresh();
  if (paths_.peer().has(Position::kMixed)) fail(ECONNRESET);
  if (diverted() == 0) return !broken_;
  std::vector<std::byte> chunk(kCollectChunk);
  while (!broken_ && (paths_.connection.unread() > 0 || paths_.kernel.received() < kernelSent)) {
    // The peer says how much is to come, and may lie.
    hasGivenUp_ = held_.size() > kMostCollected ||
                  !isWithinShare(held_.size(), budget_.bytes, budget_.memoryLimit, kAlwaysCollected);
    if (hasGivenUp_) return true;
    const int64_t count = paths_.connection.unread() > 0
                              ? readRun(chunk)
                              : paths_.kernel.receive(atMost(chunk, kernelSent - paths_.kernel.received()));
    if (count == -EAGAIN) return false;
    // The connection was cut short. What is held is still the next part of the stream.
    if (count <= 0) paths_.error = count < 0 ? static_cast<int>(-count) : ECONNRESET;
    if (count <= 0) return true;
    if (!held_.append(std::span(chunk).first(count), UINT64_MAX)) fail(ENOMEM);
  }
  return !broken_;
}

void Reader::onResent(uint64_t count) {
  count = hasGivenUp_ ? 0 : std::min<uint64_t>(count, held_.size());
  held_.drop(count);
  heldAt_ = paths_.kernel.received() + count;
}

}  // namespace sdp::join
