#include "fabric/verbs/device.h"
#if SDP_HAS_RDMA

#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "fabric/os/system_failure.h"

namespace sdp::verbs {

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
  contexts_.reset(lib.getDevices(nullptr));
  if (!contexts_) return systemFailure("rdma_get_devices");
  if (const int error = lib.queryDevice(context_, &limits_)) return systemFailure("ibv_query_device", error);
  domain_.reset(lib.allocPd(context_));
  if (!domain_) return systemFailure("ibv_alloc_pd");
  pool_.emplace(domain_.get(), counters_);
  channel_.reset(lib.createCompChannel(context_));
  if (!channel_) return systemFailure("ibv_create_comp_channel");
  if (Failure failure = interrupts_.start(channel_->fd)) return failure;
  return asyncEvents_.start(context_->async_fd);
}

Failure Device::reserveCompletions(CompletionQueue*& reserved) {
  const auto largest = static_cast<uint32_t>(limits_.max_cqe);
  for (const auto& queue : queues_) {
    reserved = queue.get();
    if (queue->reserve(largest)) return {};
  }
  // Doubling keeps the queues few on an adapter that can't resize one.
  const uint32_t size = queues_.empty() ? kCompletionsPerPair : 2 * queues_.back()->capacity();
  auto [queue, failure] = CompletionQueue::open(channel_.get(), std::min(size, largest), counters_);
  if (failure) return failure;
  if (!queue->reserve(largest)) return systemFailure("ibv_create_cq", ENOSPC);
  reserved = queues_.emplace_back(std::move(queue)).get();
  return {};
}

Failure Device::join(User& user, Seat& seat) {
  CompletionQueue* queue = nullptr;
  if (Failure failure = reserveCompletions(queue)) return failure;
  if (freeSlots_.empty()) {
    freeSlots_.push_back(static_cast<uint32_t>(slots_.size()));
    slots_.emplace_back();
  }
  const uint32_t slot = freeSlots_.front();
  freeSlots_.pop_front();
  slots_[slot].user = &user;
  seat = {{.slot = slot, .generation = slots_[slot].generation}, queue};
  return {};
}

void Device::leave(const Seat& seat) {
  Slot& slot = slots_[seat.id.slot];
  slot.user = nullptr;
  slot.generation++;
  freeSlots_.push_back(seat.id.slot);
  seat.queue->unreserve();
  recent_ = true;
}

std::unique_ptr<Chain> Device::borrowChain() {
  if (spareChains_.empty()) return std::make_unique<Chain>();
  auto chain = std::move(spareChains_.back());
  spareChains_.pop_back();
  return chain;
}

// Bounded for all connections together, so that quiet ones keep little from the busy.
bool Device::mayLinger(size_t moreBytes) const {
  constexpr size_t kMostLingering = 4 << 20;
  return lingeringBytes_ + moreBytes <= std::min(kMostLingering, pool_->limit().bytes() / 16);
}

bool Device::poll() {
  bool any = false;
  // By index, because a handler may open a queue pair and so add a queue.
  for (size_t i = 0; i < queues_.size(); i++) {
    for (const ibv_wc& completion : queues_[i]->take()) {
      any = true;
      const auto id = std::bit_cast<WorkId>(completion.wr_id);
      const Slot slot = slots_[id.slot];
      if (slot.generation == id.generation) slot.user->onCompletion(completion, id);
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

// All threads share this descriptor, so an event may be about another fabric's queue pair. None needs an
// answer: a queue pair that fails also flushes its receives, and its own fabric sees that.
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
    if (slot.user != nullptr) slot.user->onDeviceLost(failure);
  }
}

bool Device::tidy() {
  for (const Slot& slot : slots_) {
    if (lingeringBytes_ > 0 && slot.user != nullptr) slot.user->reclaimSendBuffers();
  }
  pool_->tidy();
  if (spareChains_.size() > 1) spareChains_.resize(1);
  const bool recent = std::exchange(recent_, false);
  return unused() && (lost_ || !recent);
}

}  // namespace sdp::verbs
#endif
