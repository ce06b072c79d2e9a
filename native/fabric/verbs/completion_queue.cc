#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/completion_queue.h"

#include <cerrno>
#include <utility>

#include "fabric/os/system_failure.h"
#include "fabric/verbs/locked_memory.h"
#include "fabric/verbs/work.h"

namespace sdp::verbs {

Opened<CompletionQueue> CompletionQueue::open(ibv_comp_channel* channel, uint32_t size, Counters& counters) {
  auto queue = std::make_unique<CompletionQueue>(size, counters);
  errno = 0;
  queue->cq_.reset(lib.createCq(channel->context, static_cast<int>(size), queue.get(), channel, 0));
  if (!queue->cq_) {
    // Some drivers double the size.
    return {.failure = LockLimit::explain("ibv_create_cq", errno, 2 * (size + 1) * kUsualEntrySize)};
  }
  // The fabric may have been armed before this queue was there.
  if (const int error = lib.reqNotifyCq(queue->get(), 0)) {
    return {.failure = systemFailure("ibv_req_notify_cq", error)};
  }
  queue->armed_ = true;
  return {.value = std::move(queue)};
}

bool CompletionQueue::reserve() {
  for (; !leaving_.empty() && passed(leaving_.front()); leaving_.pop_front()) pairs_--;
  if ((pairs_ + 1) * kCompletionsPerPair > capacity_) return false;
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
  if (fetched_ == 0) fetch();
  // A short batch doesn't show that the queue is empty: MANA gives one while more are waiting.
  position_ = fetched_ == 0 ? mark() : position_ + fetched_;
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
