#include "fabric/verbs/completion_queue.h"
#if SDP_HAS_RDMA

#include <algorithm>
#include <cerrno>
#include <utility>

#include "fabric/os/system_failure.h"
#include "fabric/verbs/locked_memory.h"
#include "fabric/verbs/work.h"

namespace sdp::verbs {

Opened<CompletionQueue> CompletionQueue::open(ibv_comp_channel* channel, uint32_t size, Counters& counters) {
  constexpr size_t kUsualEntrySize = 64;
  auto queue = std::make_unique<CompletionQueue>(counters);
  queue->cq_.reset(lib.createCq(channel->context, static_cast<int>(size), queue.get(), channel, 0));
  if (!queue->cq_) return {.failure = LockLimit::explain("ibv_create_cq", errno, size * kUsualEntrySize)};
  // The fabric may have been armed before this queue was there.
  if (const int error = lib.reqNotifyCq(queue->get(), 0)) {
    return {.failure = systemFailure("ibv_req_notify_cq", error)};
  }
  queue->armed_ = true;
  return {.value = std::move(queue)};
}

bool CompletionQueue::reserve(uint32_t largest) {
  for (; !leaving_.empty() && passed(leaving_.front()); leaving_.pop_front()) pairs_--;
  const uint32_t needed = (pairs_ + 1) * kCompletionsPerPair;
  if (needed > capacity()) {
    const uint32_t size = std::min(2 * needed, largest);
    if (size < needed || lib.resizeCq(get(), static_cast<int>(size)) != 0) return false;
  }
  pairs_++;
  return true;
}

void CompletionQueue::fetch() {
  const int count = lib.pollCq(get(), static_cast<int>(batch_.size()), batch_.data());
  if (count < 0) broken_ = true;
  if (count <= 0) return;
  fetched_ = count;
  counters_.completions += count;
  counters_.completionBatches++;
}

std::span<const ibv_wc> CompletionQueue::take() {
  // A batch that arm() fetched says nothing of what has come since.
  const bool fresh = fetched_ == 0;
  if (fresh) fetch();
  position_ = fresh && fetched_ < batch_.size() ? mark() : position_ + fetched_;
  return {batch_.data(), std::exchange(fetched_, 0)};
}

bool CompletionQueue::arm() {
  if (!armed_ && lib.reqNotifyCq(get(), 0) != 0) broken_ = true;
  armed_ = true;
  // Notification covers only later completions.
  if (fetched_ == 0) fetch();
  return fetched_ == 0 && !broken_;
}

}  // namespace sdp::verbs
#endif
