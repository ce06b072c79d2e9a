#include "engine/write_stage.h"

#include <utility>

namespace sdp::engine {

bool WriteStage::beginBatch(Stream& stream, size_t most) {
  if (!stream.connection()->beginBatch(most)) return false;
  std::atomic_ref(*published_).store(0, std::memory_order_relaxed);
  batch_ = stream.connection();
  sent_ = 0;
  return true;
}

bool WriteStage::sendUpTo(size_t size) {
  if (size <= sent_) return false;
  batch_->push(memory_.subspan(sent_, size - sent_));
  sent_ = size;
  return true;
}

int WriteStage::endBatch(size_t size) {
  sendUpTo(size);
  Connection& connection = *std::exchange(batch_, nullptr);
  connection.endBatch();
  return -connection.writeError();
}

void WriteStage::endPublishedBatch() {
  if (batching()) endBatch(published());
}

}  // namespace sdp::engine
