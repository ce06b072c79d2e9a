#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/device.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

#include "fabric/os/system_failure.h"

namespace sdp::verbs {
namespace {

// A fault in siw's library would limit a process to about 30 queue pairs. The kernel gives each ring the
// lowest free offset in the context's file, and the library takes one offset, 0x90000, for an error. So an
// unused ring covers it.
constexpr uint32_t kSiwVendor = 0x626d74;
constexpr int kSiwSpacerEntries = 1 << 15;  // of 32 bytes, and not locked

// A list from librdmacm keeps every device open, which would hold up the removal of the others. Freeing a
// list lets go of just the devices in it and then calls free(), so this one's entry moves to a list of its
// own.
Failure holdOpen(ibv_context* context, ContextList& reference) {
  int count = 0;
  const ContextList all(lib.getDevices(&count));
  if (!all) return systemFailure("rdma_get_devices");
  const std::span entries(all.get(), static_cast<size_t>(count));
  const auto entry = std::ranges::find(entries, context);
  if (entry == entries.end()) return deviceLost();
  reference.reset(static_cast<ibv_context**>(std::calloc(2, sizeof(void*))));
  if (!reference) return systemFailure("calloc");
  // The others must keep their order.
  std::rotate(entry, entry + 1, entries.end());
  std::swap(*reference, entries.back());
  return {};
}

}  // namespace

Failure Watch::start(int fd) {
  if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) != 0) return systemFailure("fcntl");
  if (!poller_.watch(fd, *this)) return systemFailure("epoll_ctl");
  fd_ = fd;
  return {};
}

void Watch::stop() {
  if (fd_ >= 0) poller_.forget(std::exchange(fd_, -1));
}

Device::Device(ibv_context* context, Poller& poller, Counters& counters)
    : context_(context),
      counters_(counters),
      interrupts_(poller, [this] { takeInterrupt(); }),
      asyncEvents_(poller, [this] { takeAsyncEvent(); }) {}

Failure Device::open() {
  if (Failure failure = holdOpen(context_, reference_)) return failure;
  if (const int error = lib.queryDevice(context_, &limits_)) return systemFailure("ibv_query_device", error);
  if (limits_.vendor_id == kSiwVendor)
    siwSpacer_.reset(lib.createCq(context_, kSiwSpacerEntries, nullptr, nullptr, 0));
  if (Failure failure = addDomain(std::nullopt)) return failure;
  // Broadcom's kernel driver claims windows that its library can't make.
  hasWindows_ = (limits_.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0 &&
                Window(lib.allocMw(domains_.front()->handle.get(), IBV_MW_TYPE_2)) != nullptr;
  channel_.reset(lib.createCompChannel(context_));
  if (!channel_) return systemFailure("ibv_create_comp_channel");
  if (Failure failure = interrupts_.start(channel_->fd)) return failure;
  return asyncEvents_.start(context_->async_fd);
}

Failure Device::addDomain(std::optional<PeerHost> host) {
  ProtectionDomain domain(lib.allocPd(context_));
  if (!domain) return systemFailure("ibv_alloc_pd");
  domains_.push_back(std::make_unique<Domain>(std::move(domain), host, counters_));
  return {};
}

// Without windows, zero copy needs a domain for each host. But domains can't share buffers, so only so many
// hosts get one, and writes to the rest are copied.
Domain& Device::domainFor(const PeerHost& host) {
  constexpr size_t kMaxHosts = 64;
  constexpr size_t kLockableForEachHost = 512 << 10;
  // No Read is made on iWARP.
  if (hasWindows_ || isIwarp() || !lib.mayRegisterAnyMemory) return *domains_.front();
  for (const auto& domain : domains_) {
    if (domain->host == host) return *domain;
  }
  const bool room = domains_.size() <= std::min(kMaxHosts, lockLimit().bytes() / kLockableForEachHost);
  return room && !addDomain(host) ? *domains_.back() : *domains_.front();
}

bool Device::dropSpareSlabs() {
  bool any = false;
  for (const auto& domain : domains_) any |= domain->pool.dropSpareSlabs();
  return any;
}

// Doubling keeps the queues few, but none is a big part of a small lock limit. Each has one entry less than a
// power of two, because most drivers add one and then round up.
Failure Device::addQueue() {
  constexpr size_t kSmallestRing = 2 * size_t{kCompletionsPerPair};
  const size_t largest = std::min(static_cast<size_t>(limits_.max_cqe) + 1,
                                  lockLimit().bytes() / 16 / CompletionQueue::kUsualEntrySize);
  const size_t doubled = queues_.empty() ? 0 : 2 * (size_t{queues_.back()->capacity()} + 1);
  for (size_t ring = std::max(std::bit_floor(std::min(doubled, largest)), kSmallestRing);; ring /= 2) {
    auto [queue, failure] = CompletionQueue::open(channel_.get(), static_cast<uint32_t>(ring - 1), counters_);
    if (queue) queues_.push_back(std::move(queue));
    if (!failure || ring == kSmallestRing) return failure;
  }
}

Failure Device::reserveCompletions(CompletionQueue*& reserved) {
  for (size_t i = 0;; i++) {
    if (i == queues_.size()) {
      if (Failure failure = withRoom([this] { return addQueue(); })) return failure;
    }
    reserved = queues_[i].get();
    if (reserved->reserve()) return {};
  }
}

Failure Device::attach(Handler& handler, const PeerHost& host, Attachment& attachment) {
  CompletionQueue* queue = nullptr;
  if (Failure failure = reserveCompletions(queue)) return failure;
  if (freeSlots_.empty()) {
    freeSlots_.push_back(static_cast<uint32_t>(slots_.size()));
    slots_.emplace_back();
  }
  const uint32_t slot = freeSlots_.front();
  freeSlots_.pop_front();
  slots_[slot].handler = &handler;
  attachment = {{.slot = slot, .generation = slots_[slot].generation}, queue, &domainFor(host)};
  attachment.domain->pairs++;
  return {};
}

void Device::detach(const Attachment& attachment) {
  Slot& slot = slots_[attachment.id.slot];
  slot.handler = nullptr;
  slot.generation++;
  freeSlots_.push_back(attachment.id.slot);
  attachment.queue->unreserve();
  attachment.domain->pairs--;
  recent_ = true;
}

std::unique_ptr<Chain> Device::borrowChain() {
  if (spareChains_.empty()) return std::make_unique<Chain>();
  auto chain = std::move(spareChains_.back());
  spareChains_.pop_back();
  return chain;
}

// Bounded for all connections together, so that idle ones can't tie up the memory that busy ones need.
bool Device::mayStayUnsignaled(size_t moreBytes) const {
  constexpr size_t kMaxUnreclaimed = 4 << 20;
  return unreclaimedBytes_ + moreBytes <= std::min(kMaxUnreclaimed, lockLimit().bytes() / 16);
}

bool Device::poll() {
  bool any = false;
  // By index, because a handler may open a queue pair and so add a queue.
  for (size_t i = 0; i < queues_.size(); i++) {
    for (const ibv_wc& completion : queues_[i]->take()) {
      any = true;
      const auto id = std::bit_cast<WorkId>(completion.wr_id);
      const Slot slot = slots_[id.slot];
      if (slot.generation == id.generation) slot.handler->onCompletion(completion, id);
    }
    if (queues_[i]->broken()) lose();
  }
  return any;
}

bool Device::arm() {
  return lost_ || std::ranges::all_of(queues_, [](const auto& queue) { return queue->arm(); });
}

// One event a call: the descriptor stays readable if there are more, and that saves a read that finds none.
void Device::takeInterrupt() {
  ibv_cq* cq = nullptr;
  void* queue = nullptr;
  if (lib.getCqEvent(channel_.get(), &cq, &queue) != 0) {
    if (errno != EAGAIN && errno != EINTR) lose();
    return;
  }
  lib.ackCqEvents(cq, 1);
  static_cast<CompletionQueue*>(queue)->onInterrupt();
  counters_.interrupts++;
}

// Only the device's failure needs an answer: a queue pair that fails also flushes its receives.
void Device::takeAsyncEvent() {
  ibv_async_event event{};
  if (lib.getAsyncEvent(context_, &event) != 0) {
    if (errno != EAGAIN && errno != EINTR) lose();
    return;
  }
  const bool fatal = event.event_type == IBV_EVENT_DEVICE_FATAL;
  lib.ackAsyncEvent(&event);
  if (fatal) lose();
}

void Device::lose(const Failure& failure) {
  if (std::exchange(lost_, true)) return;
  // A removed device's descriptors stay readable for ever.
  interrupts_.stop();
  asyncEvents_.stop();
  for (const Slot& slot : slots_) {
    if (slot.handler != nullptr) slot.handler->onDeviceLost(failure);
  }
}

bool Device::needsTrim() const {
  const auto hasSpare = [](const auto& domain) {
    return domain->pool.needsTrim() || (domain->host && domain->pairs == 0);
  };
  return unused() || unreclaimedBytes_ > 0 || spareChains_.size() > 1 || inlineSlots_.needsTrim() ||
         (queues_.size() > 1 && queues_.back()->unused()) || std::ranges::any_of(domains_, hasSpare);
}

bool Device::trim() {
  for (const Slot& slot : slots_) {
    if (unreclaimedBytes_ > 0 && slot.handler != nullptr) slot.handler->reclaimSendBuffers();
  }
  for (const auto& domain : domains_) domain->pool.trim();
  std::erase_if(domains_, [](const auto& domain) {
    return domain->host && domain->pairs == 0 && domain->pool.empty();
  });
  while (queues_.size() > 1 && queues_.back()->unused()) queues_.pop_back();
  if (spareChains_.size() > 1) spareChains_.resize(1);
  inlineSlots_.trim();
  const bool recent = std::exchange(recent_, false);
  return unused() && (lost_ || !recent);
}

}  // namespace sdp::verbs
#endif
