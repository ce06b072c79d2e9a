#include "fabric/shm/link.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "fabric/os/unix_socket.h"
#include "fabric/shm/links.h"

namespace sdp::shm {

// A socket of the usual size holds about 270 rings.
constexpr uint32_t kSleepsPerEmptying = 32;
constexpr uint32_t kLargeBlock = 8 << 10;
constexpr size_t kBlocksPerReclaim = 8;
constexpr size_t kLazyReclaimLimit = 64 << 10;
constexpr size_t kMostLargeSenders = 128;
// So that a write which finds no room costs no more on a large link than on a small one.
constexpr size_t kEndsPerSearch = 512;

Link::Link(Links& links, const PeerProcess& peer, Layout layout)
    : links_(links), peer_(peer), isOtherUser_(peer.uid != geteuid()), memory_(links, peer_, layout) {}

Link::~Link() {
  if (doorbell_) links_.doorbells().forget(doorbell_.get());
}

// The ends of connections.

[[gnu::hot]] Link::End* Link::find(uint32_t id) {
  End* end = slotOf(id) < ends_.size() ? &ends_[slotOf(id)] : nullptr;
  return end != nullptr && end->inUse && end->id == id ? end : nullptr;
}

Link::End& Link::allocateEnd() {
  if (freeSlots_.empty()) {
    freeSlots_.push_back(ends_.size());
    ends_.push_back({.id = freeSlots_.back()});
  }
  End& end = ends_[freeSlots_.back()];
  freeSlots_.pop_back();
  const uint32_t next = end.id + layout().slotCount();
  end = {.id = next != 0 ? next : layout().slotCount(), .inUse = true};
  inUse_++;
  idleTrims_ = 0;
  Slot& shared = slot(end.id);
  shared.position.assign({});
  shared.released.store(0, std::memory_order_relaxed);
  shared.id.store(end.id, std::memory_order_release);
  return end;
}

std::unique_ptr<Pair> Link::dial(uint64_t ticket, Descriptor proof) {
  End& end = allocateEnd();
  auto pair = std::make_unique<Pair>(shared_from_this(), end.id, ticket, std::move(proof));
  end.pair = pair.get();
  return pair;
}

void Link::close(uint32_t id) {
  End& end = ends_[slotOf(id)];
  end.pair = nullptr;
  closing_++;
  slot(id).id.store(0, std::memory_order_release);
  if (end.peerId != 0) signal(id, Entry::Kind::kClose);
  alertIfClosed(end);
  freeIfDone(end);
}

// A peer that has sent an alert may be waiting for the answer, and so not be looking at the ring.
void Link::alertIfClosed(const End& end) {
  if (end.alerted && end.pair == nullptr && !end.peerClosed)
    send({.type = ControlMessage::Type::kAlert, .to = end.peerId});
}

bool Link::peerHasClosed(const End& end) const {
  return end.peerId != 0 && peerSlot(end.id).id.load(std::memory_order_acquire) != end.peerId;
}

void Link::onPeerClosed(End& end, const Failure& failure) {
  if (!end.inUse || std::exchange(end.peerClosed, true)) return;
  end.pair != nullptr ? end.pair->onClosed(failure) : freeIfDone(end);
}

void Link::freeIfDone(End& end) {
  links_.requestTrim();
  if (!end.peerClosed) return;
  for (const Block block : std::exchange(end.blocks, {})) memory_.pool().free(block);
  end.inUse = false;
  inUse_--;
  closing_--;
  freeSlots_.push_back(slotOf(end.id));
}

// Sending.

MutableBytes Link::beginMessage(uint32_t id, uint32_t size) {
  if (ring_.reserve() == nullptr) {
    callBack(id);
    return {};
  }
  End& end = ends_[slotOf(id)];
  draft_.to = end.peerId;
  draft_.length = size;
  if (size <= kInlineSize) return {draft_.bytes.data(), size};
  const Block block = allocateBlock(end, size);
  if (!block) return {};
  end.blocks.push_back(block);
  draft_.block = {block.segment, block.offset};
  return {memory_.pool().address(block), size};
}

// The peer polls this cache line, and would take it back between stores that came one by one.
[[gnu::hot]] void Link::commitMessage() {
  Entry& entry = *ring_.reserve();
  const bool isInline = draft_.length <= kInlineSize;
  if (isInline) {
    std::memcpy(entry.bytes.data(), draft_.bytes.data(), draft_.length);
  } else {
    entry.block.segment = draft_.block.segment;
    entry.block.offset = draft_.block.offset;
  }
  entry.kind = isInline ? Entry::Kind::kInline : Entry::Kind::kBlock;
  entry.to = draft_.to;
  entry.length = draft_.length;
  ring_.commit();
}

Block Link::allocateBlock(End& end, uint32_t size) {
  BlockPool& pool = memory_.pool();
  // Asking what the peer has released is a cache miss, so short messages share one.
  if (size >= kLargeBlock || end.blocks.size() >= kBlocksPerReclaim || pool.used() >= kLazyReclaimLimit)
    reclaim(end);
  if (size >= kLargeBlock) reclaimInOrder(end);
  Block block = pool.allocate(size);
  if (block) return block;
  reclaimNext(kEndsPerSearch);
  block = pool.allocate(size);
  // If that freed little, each of the next messages would search again.
  if (!block || pool.used() > pool.capacity() / 2) {
    memory_.grow(*control_, size);
    links_.requestTrim();
  }
  return block;
}

// Otherwise each of many streams would keep a large block until its own next write, and none would stay in
// the cache.
void Link::reclaimInOrder(const End& sender) {
  for (; !largeSenders_.empty(); largeSenders_.pop_front()) {
    End* oldest = find(largeSenders_.front());
    if (oldest == nullptr || oldest == &sender) continue;
    reclaim(*oldest);
    if (!oldest->blocks.empty() && largeSenders_.size() < kMostLargeSenders) break;
  }
  if (largeSenders_.empty() || largeSenders_.back() != sender.id) largeSenders_.push_back(sender.id);
}

bool Link::requestMemory(uint32_t id, size_t size) {
  BlockPool& pool = memory_.pool();
  // Blocks are rounded up, and free ones may have other sizes.
  const auto suffices = [&] {
    return pool.capacity() - pool.used() >= size + std::min<size_t>(size, 128 << 10);
  };
  reclaim(ends_[slotOf(id)]);
  if (!suffices()) reclaimNext(kEndsPerSearch);
  if (suffices()) return false;
  memory_.grow(*control_, std::min<size_t>(size, kMaxSegmentSize));
  links_.requestTrim();
  return memory_.beginWaiting();
}

[[gnu::hot]] void Link::reclaim(End& end) {
  if (end.blocks.empty()) return;
  const uint32_t released = peerSlot(end.id).released.load(std::memory_order_acquire);
  const auto count = static_cast<uint32_t>(std::min<size_t>(released - end.released, end.blocks.size()));
  for (uint32_t i = 0; i < count; i++) memory_.pool().free(end.blocks[i]);
  end.blocks.erase(end.blocks.begin(), end.blocks.begin() + count);
  end.released += count;
}

// Goes on from where the last search ended.
void Link::reclaimNext(size_t count) {
  for (count = std::min(count, ends_.size()); count > 0; count--) {
    if (++lastReclaimed_ == ends_.size()) lastReclaimed_ = 0;
    reclaim(ends_[lastReclaimed_]);
  }
}

void Link::callBack(uint32_t id) {
  if (!std::exchange(ends_[slotOf(id)].awaitsRoom, true)) awaitingRoom_.push_back(id);
}

void Link::announceRoom() {
  for (const uint32_t id : std::exchange(awaitingRoom_, {})) {
    End* end = find(id);
    if (end == nullptr || end->pair == nullptr) continue;
    end->awaitsRoom = false;
    end->pair->onRoom();
  }
}

[[gnu::hot]] void Link::flush() {
  if (closed() || !ring_.publish()) return;
  // No later message would ring for this sleep. So if the socket is full, or the kernel is short of memory,
  // the news goes by the control socket, which tries again.
  if (::send((peersDoorbell_ ? peersDoorbell_ : doorbell_).get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
      (errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM))
    send({.type = ControlMessage::Type::kAlert});
}

void Link::signal(uint32_t id, Entry::Kind kind) {
  if (closed()) return;
  if (Entry* entry = ring_.reserve()) {
    entry->kind = kind;
    entry->to = peerId(id);
    ring_.commit();
  } else {
    ring_.signalOverflow();
  }
  flush();
}

// Receiving.

std::byte* Link::allocateCell() {
  if (freeCells_.empty()) return cells_.emplace_back().data();
  std::byte* cell = freeCells_.back();
  freeCells_.pop_back();
  return cell;
}

[[gnu::hot]] bool Link::poll() {
  if (closed() || !ring_.hasPeer()) return false;
  if (!awaitingRoom_.empty() && ring_.reserve() != nullptr) announceRoom();
  if (!ring_.hasNews()) return false;
  ring_.disarm();
  links_.onActive(*this);
  drainRing();
  if (ring_.takeOverflow()) scanSlots();
  return true;
}

// Takes at most one ring's worth, which covers all that was there at the start.
[[gnu::hot]] void Link::drainRing() {
  for (uint32_t count = 0; count < layout().ringSize(); count++) {
    const Entry* entry = ring_.front();
    if (entry == nullptr) break;
    const auto kind = readOnce(entry->kind);
    End* end = find(readOnce(entry->to));
    // A close that overtakes its kAccept is found in the slot, when that comes.
    if (end != nullptr && kind == Entry::Kind::kClose) {
      if (end->peerId != 0) onPeerClosed(*end);
    } else if (end != nullptr && end->pair != nullptr) {
      kind == Entry::Kind::kNudge ? end->pair->onNudge() : end->pair->onMessage(*entry, kind);
    }
    ring_.pop();
  }
}

void Link::scanSlots() {
  for (End& end : ends_) {
    if (!end.inUse || end.peerClosed) continue;
    if (peerHasClosed(end)) {
      drainRing();  // for the messages that it sent before it closed
      onPeerClosed(end);
    } else if (end.pair != nullptr) {
      end.pair->onNudge();
    }
  }
}

// Each byte that arrives is an event of its own, so a wake-up need not read it. The bytes are taken out in
// bulk, long before they fill the socket.
[[gnu::hot]] void Link::onDoorbell() {
  ring_.disarm();
  links_.onActive(*this);
  if (ring_.sleeps() - sleepsAtEmptying_ >= kSleepsPerEmptying) emptyDoorbell();
}

void Link::emptyDoorbell() {
  sleepsAtEmptying_ = ring_.sleeps();
  std::array<std::byte, 1024> rings;
  isOtherUser_ ? void(receiveUntrusted(doorbell_, rings))
               : void(recv(doorbell_.get(), rings.data(), rings.size(), MSG_DONTWAIT));
}

}  // namespace sdp::shm
