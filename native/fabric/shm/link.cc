#include "fabric/shm/link.h"

#include <sys/socket.h>

#include "fabric/os/system_failure.h"
#include "fabric/shm/listener_state.h"
#include "fabric/shm/pair.h"

namespace sdp::shm {
namespace {

// Bounds what a client piles up at a server that has stalled, abandoned requests included.
constexpr uint32_t kMaxUnanswered = 1024;
// An unused link waits about this many seconds for another connection.
constexpr uint32_t kIdleTrims = 2;

LinkHeader& headerOf(Region& region) { return *reinterpret_cast<LinkHeader*>(region.at(0)); }

std::atomic<uint32_t>& mailboxOf(Region& region, Side reader) {
  return headerOf(region).mailboxes[indexOf(reader)].word;
}

}  // namespace

Link::Link(Poller& poller, Descriptor socket, std::unique_ptr<Region> region, PeerUser peerUser,
           std::shared_ptr<ListenerState> listenerState)
    : poller_(poller),
      socket_(std::move(socket)),
      region_(std::move(region)),
      listenerState_(std::move(listenerState)),
      side_(listenerState_ ? Side::kServer : Side::kClient),
      pool_(*region_, side_),
      roomQueue_(*region_, opposite(side_)),
      incoming_(mailboxOf(*region_, side_)),
      outgoing_(mailboxOf(*region_, opposite(side_))),
      peerUser_(std::move(peerUser)) {
  headerOf(*region_).features[indexOf(side_)].store(kArena, std::memory_order_relaxed);
}

bool Link::peerHasArena() {
  const auto& features = headerOf(*region_).features[indexOf(opposite(side_))];
  peerHasArena_ = peerHasArena_ || (features.load(std::memory_order_relaxed) & kArena) != 0;
  return peerHasArena_;
}

void Link::markRecord(uint32_t slot, std::byte* message, RecordState state) {
  if (Arena::mark(message, state)) notifyPeer(slot, slotAt(slot)->halves[indexOf(side_)]);
}

std::shared_ptr<Link> Link::open(Poller& poller, Descriptor socket, std::unique_ptr<Region> region,
                                 PeerUser peerUser, std::shared_ptr<ListenerState> listenerState) {
  std::shared_ptr<Link> link(
      new Link(poller, std::move(socket), std::move(region), std::move(peerUser), std::move(listenerState)));
  if (poller.watch(link->socket_.get(), *link)) return link;
  const int error = errno;
  link.reset();
  errno = error;
  return nullptr;
}

Link::~Link() {
  if (socket_) poller_.forget(socket_.get());
}

Slot* Link::slotAt(uint32_t slot) { return reinterpret_cast<Slot*>(region_->at(uint64_t{slot} * kSlotSize)); }

Opened<Pair> Link::dial(const Address& local, const Address& peer, QueuePairEvents& events) {
  if (unanswered_ >= kMaxUnanswered) return {.failure = {Cause::kBusy, EAGAIN}};
  if (freeSlots_.empty()) {
    if (slotAt(slots_.size()) == nullptr) return {.failure = systemFailure("mmap")};
    if (Failure failure = region_->back(slots_.size() * kSlotSize, kSlotSize))
      return {.failure = std::move(failure)};
    freeSlots_.push_back(slots_.size());
    slots_.emplace_back();
  }
  const uint32_t slot = freeSlots_.back();
  freeSlots_.pop_back();
  SlotState& state = slots_[slot];
  auto pair =
      std::make_unique<Pair>(shared_from_this(), slot, *slotAt(slot), ++state.generation, local, peer);
  pair->open(events);
  state.pair = pair.get();
  pairs_++;
  idleTrims_ = 0;
  examineLater(slot);
  return {std::move(pair)};
}

void Link::onRequestSent(uint32_t slot) {
  slots_[slot].awaitsAnswer = true;
  unanswered_++;
}

void Link::notifyPeer(uint32_t slot, Half& own) {
  if (!socket_) return;
  switch (outgoing_.post(slot, own.entry)) {
    case Mailbox::Posted::kReaderAwake: return;
    case Mailbox::Posted::kReaderAsleep: return ringDoorbell();
    case Mailbox::Posted::kCorrupt: return shutDown({Cause::kProtocol, EPROTO, "a corrupt mailbox"});
  }
}

void Link::ringDoorbell() {
  // A full socket will wake the peer anyway, and a closed one is noticed when it is read.
  if (send(socket_.get(), "", 1, MSG_NOSIGNAL) > 0 || errno == EAGAIN || errno == EPIPE ||
      errno == ECONNRESET)
    return;
  // No later post would ring again, so the peer would sleep for good. Closing the socket wakes it.
  shutDown(systemFailure("send"));
}

void Link::detach(uint32_t slot, std::vector<uint32_t> posted, std::unique_ptr<ClientPorts::Lease> port,
                  bool peerKnowsOfIt) {
  SlotState& state = slots_[slot];
  state.pair = nullptr;
  state.quarantine = std::move(posted);
  state.port = std::move(port);
  state.awaitsClose = true;
  stalled_ |= state.awaitsAnswer;
  pairs_--;
  if (peerKnowsOfIt) return examineLater(slot);
  reclaim(slot);
}

void Link::reclaim(uint32_t slot) {
  SlotState& state = slots_[slot];
  for (const uint32_t offset : state.quarantine) {
    // A long message that came too late to be received still has its place in the arena.
    if (const Prefix prefix = Prefix::load(pool_.at(offset)); prefix.inArena) {
      Prefix{}.store(pool_.at(offset));
      if (std::byte* message = Arena::find(*region_, side_, prefix.offset, 0))
        markRecord(slot, message, RecordState::kDone);
    }
    pool_.release(offset);
  }
  state.quarantine = {};
  state.port.reset();
  state.awaitsClose = false;
  if (side_ == Side::kClient) freeSlots_.push_back(slot);
}

bool Link::poll() {
  const bool heard = pollMailbox();
  return roomQueue_.admit([&](uint32_t slot) {
    if (Pair* pair = slots_[slot].pair) pair->onRoom();
  }) || heard;
}

bool Link::pollMailbox() {
  shutDownIfFaulted();
  const bool hasEntries = isUp() && incoming_.hasEntries();
  if (!hasEntries && due_.empty()) return false;
  batch_.clear();
  int mapError = 0;
  const bool intact = !hasEntries || incoming_.take(batch_, [&](uint32_t slot) -> MailboxEntry* {
    if (slot >= (side_ == Side::kServer ? kSlotCount : slots_.size())) return nullptr;
    if (Slot* shared = slotAt(slot)) return &shared->halves[indexOf(opposite(side_))].entry;
    mapError = errno;
    return nullptr;
  });
  if (hasEntries && region_->faulted()) {
    shutDownIfFaulted();
    batch_.clear();
  } else if (!intact) {
    batch_.clear();
    shutDown(mapError != 0 ? systemFailure("mmap", mapError)
                           : Failure{Cause::kProtocol, EPROTO, "a corrupt mailbox"});
  }
  batch_.insert(batch_.end(), due_.begin(), due_.end());
  due_.clear();
  for (const uint32_t slot : batch_) examine(slot);
  return true;
}

bool Link::arm() {
  if (!due_.empty() || (isUp() && !roomQueue_.arm())) return false;
  const bool asleep = !socket_ || incoming_.sleep();
  shutDownIfFaulted();
  return asleep && due_.empty();
}

void Link::examine(uint32_t slot) {
  if (slot >= slots_.size()) slots_.resize(slot + 1);
  SlotState& state = slots_[slot];
  const Half& theirs = slotAt(slot)->halves[indexOf(opposite(side_))];
  const Progress progress = Progress::unpack(theirs.progress.load(std::memory_order_acquire));
  const bool current = progress.generation == state.generation;
  if (current && state.awaitsAnswer) {
    state.awaitsAnswer = false;
    unanswered_--;
    answered_ = true;
    stalled_ = false;
  }
  if (state.pair != nullptr) return state.pair->examine(current ? progress : Progress{}, failure_);

  // A client reuses a slot only after it has closed the last connection there.
  const bool reused = side_ == Side::kServer && !current && progress.has(Progress::kOpened);
  if (state.awaitsClose && (reused || (current && progress.has(Progress::kClosed)))) reclaim(slot);
  if (reused && isUp() && !region_->faulted()) takeRequest(slot, progress);
}

void Link::takeRequest(uint32_t slot, const Progress& client) {
  slots_[slot].generation = client.generation;
  auto pair = std::make_unique<Pair>(shared_from_this(), slot, *slotAt(slot), client.generation, Address{},
                                     Address{});
  slots_[slot].pair = pair.get();
  pairs_++;
  if (!client.has(Progress::kClosed)) listenerState_->takeRequest(std::move(pair), peerUser_);
}

void Link::onReadable() {
  if (!socket_) return;
  if (Failure refusal = readRefusal && !answered_ ? readRefusal(socket_) : Failure{}) {
    return shutDown(std::move(refusal));
  }
  std::array<char, 64> doorbells;
  const ssize_t size = recv(socket_.get(), doorbells.data(), doorbells.size(), 0);
  if (size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR))) return;
  if (side_ == Side::kServer || answered_) return shutDown({Cause::kBroken, ECONNRESET});
  // A server refuses a link by closing its socket.
  if (peerUser_.uid == geteuid()) return shutDown({Cause::kNoListener, ECONNREFUSED});
  shutDown({Cause::kOtherUser, ECONNREFUSED,
            "the server, uid " + std::to_string(peerUser_.uid) + ", turned us away"});
}

void Link::shutDown(Failure failure) {
  failure_ = std::move(failure);
  for (uint32_t slot = 1; slot < slots_.size(); slot++) {
    if (slots_[slot].pair == nullptr) continue;
    // To the peer, the socket's closing looks like this process's death, which a mark would make a clean end.
    slots_[slot].pair->setReadMark(std::nullopt);
    // A peer that died may have sent messages that it never posted to the mailbox.
    examineLater(slot);
  }
  poller_.forget(socket_.get());
  socket_ = {};
}

bool Link::finished() const {
  if (pairs_ > 0) return false;
  if (side_ == Side::kServer) return !socket_ || !listenerState_->listening();
  return !socket_ || retired_ || idleTrims_ > kIdleTrims;
}

void Link::trim() {
  pool_.trim();
  roomQueue_.trim();
  if (pairs_ == 0) idleTrims_++;
}

}  // namespace sdp::shm
