#include "fabric/shm/link.h"

#include <sys/socket.h>

#include "fabric/os/system_failure.h"
#include "fabric/shm/pair.h"
#include "fabric/shm/service.h"

namespace sdp::shm {
namespace {

// Bounds what a client piles up at a server that has stalled, abandoned requests included.
constexpr uint32_t kMaxUnanswered = 1024;
// An unused link waits about this many seconds for another connection.
constexpr uint32_t kIdleTidies = 2;

std::atomic<uint32_t>& mailboxOf(Region& region, Side reader) {
  return reinterpret_cast<LinkHeader*>(region.at(0))->mailboxes[indexOf(reader)].word;
}

}  // namespace

Link::Link(Poller& poller, Descriptor socket, std::unique_ptr<Region> region, uint32_t peerUser,
           std::shared_ptr<Service> service)
    : poller_(poller),
      socket_(std::move(socket)),
      region_(std::move(region)),
      service_(std::move(service)),
      side_(service_ ? Side::kServer : Side::kClient),
      pool_(*region_, side_),
      incoming_(mailboxOf(*region_, side_)),
      outgoing_(mailboxOf(*region_, opposite(side_))),
      peerUser_(peerUser) {}

std::shared_ptr<Link> Link::open(Poller& poller, Descriptor socket, std::unique_ptr<Region> region,
                                 uint32_t peerUser, std::shared_ptr<Service> service) {
  std::shared_ptr<Link> link(
      new Link(poller, std::move(socket), std::move(region), peerUser, std::move(service)));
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

Opened<QueuePair> Link::dial(const Address& local, const Address& peer, QueuePairEvents& events) {
  if (unanswered_ >= kMaxUnanswered) return {.failure = {Cause::kBusy, EAGAIN}};
  if (freeSlots_.empty()) {
    if (slotAt(slots_.size()) == nullptr) return {.failure = systemFailure("mmap")};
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
  idleTidies_ = 0;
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
    case Mailbox::Posted::kQuietly: return;
    case Mailbox::Posted::kToSleeper: return ringDoorbell();
    case Mailbox::Posted::kJammed: return shutDown({Cause::kProtocol, EPROTO, "a corrupt mailbox"});
  }
}

void Link::ringDoorbell() {
  // A full socket has doorbells enough, and a closed one shows when it is read.
  if (send(socket_.get(), "", 1, MSG_NOSIGNAL) > 0 || errno == EAGAIN || errno == EPIPE ||
      errno == ECONNRESET)
    return;
  // No later post would ring again, so the peer would sleep for good. Closing the socket wakes it.
  shutDown(systemFailure("send"));
}

void Link::detach(uint32_t slot, std::vector<Buffer> posted, bool peerKnowsOfIt) {
  SlotState& state = slots_[slot];
  state.pair = nullptr;
  state.quarantine = std::move(posted);
  state.awaitsClose = true;
  pairs_--;
  if (peerKnowsOfIt) return examineLater(slot);
  reclaim(slot);
}

void Link::reclaim(uint32_t slot) {
  SlotState& state = slots_[slot];
  for (const Buffer& buffer : state.quarantine) pool_.release(buffer);
  state.quarantine = {};
  state.awaitsClose = false;
  if (side_ == Side::kClient) freeSlots_.push_back(slot);
}

bool Link::poll() {
  const bool hasNews = socket_ && incoming_.hasNews();
  if (!hasNews && due_.empty()) return false;
  batch_.clear();
  int mapError = 0;
  const bool intact = !hasNews || incoming_.take(batch_, [&](uint32_t slot) -> MailboxEntry* {
    if (slot >= (side_ == Side::kServer ? kSlotCount : slots_.size())) return nullptr;
    if (Slot* shared = slotAt(slot)) return &shared->halves[indexOf(opposite(side_))].entry;
    mapError = errno;
    return nullptr;
  });
  if (!intact) {
    batch_.clear();
    shutDown(mapError != 0 ? systemFailure("mmap", mapError)
                           : Failure{Cause::kProtocol, EPROTO, "a corrupt mailbox"});
  }
  batch_.insert(batch_.end(), due_.begin(), due_.end());
  due_.clear();
  for (const uint32_t slot : batch_) examine(slot);
  return true;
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
  }
  if (state.pair != nullptr) return state.pair->examine(current ? progress : Progress{}, failure_);

  // A client reuses a slot only after it has closed the last connection there.
  const bool reused = side_ == Side::kServer && !current && progress.has(Progress::kOpened);
  if (state.awaitsClose && (reused || (current && progress.has(Progress::kClosed)))) reclaim(slot);
  if (reused && socket_) takeRequest(slot, progress);
}

void Link::takeRequest(uint32_t slot, const Progress& client) {
  slots_[slot].generation = client.generation;
  auto pair = std::make_unique<Pair>(shared_from_this(), slot, *slotAt(slot), client.generation, Address{},
                                     Address{});
  slots_[slot].pair = pair.get();
  pairs_++;
  if (!client.has(Progress::kClosed)) service_->takeRequest(std::move(pair));
}

void Link::onReadable() {
  if (!socket_) return;
  std::array<char, 64> doorbells;
  const ssize_t size = recv(socket_.get(), doorbells.data(), doorbells.size(), 0);
  if (size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR))) return;
  if (side_ == Side::kServer || answered_) return shutDown({Cause::kBroken, ECONNRESET});
  // A server that won't have this link closes it without a word.
  if (peerUser_ == geteuid()) return shutDown({Cause::kNoListener, ECONNREFUSED});
  shutDown(
      {Cause::kOtherUser, ECONNREFUSED, "the server, uid " + std::to_string(peerUser_) + ", turned us away"});
}

// A peer that died may have left news that never reached the mailbox, so every pair looks for itself.
void Link::shutDown(Failure failure) {
  failure_ = std::move(failure);
  poller_.forget(socket_.get());
  socket_ = {};
  for (uint32_t slot = 1; slot < slots_.size(); slot++) {
    if (slots_[slot].pair != nullptr) examineLater(slot);
  }
}

bool Link::finished() const {
  if (pairs_ > 0) return false;
  if (side_ == Side::kServer) return !socket_ || !service_->listening();
  return !socket_ || retired_ || idleTidies_ > kIdleTidies;
}

void Link::tidy() {
  pool_.tidy();
  if (pairs_ == 0) idleTidies_++;
}

}  // namespace sdp::shm
