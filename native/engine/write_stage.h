#pragma once

#include <atomic>

#include "engine/stream.h"

namespace sdp::engine {

// Memory that the program fills with one stream's small writes, so that a burst of them costs one call and
// one message. During a batch the program adds to it without the engine's lock and publishes the length, so
// those writes can still be sent if it then blocks or is terminated.
class WriteStage {
 public:
  void attach(Bytes memory, uint32_t& published) {
    memory_ = memory;
    published_ = &published;
  }

  // Outside a batch: writes its first `size` bytes, as Stream::write() does.
  int64_t write(Stream& stream, size_t size) {
    return stream.write(memory_.first(size), SendHalf::Source::kTransient);
  }

  // False if the stream can't promise to take `most` bytes.
  bool beginBatch(Stream& stream, size_t most);
  // Sends all of the batch's `size` bytes that have not gone yet. Returns 0, or a negative errno.
  int endBatch(size_t size);
  bool batching() const { return batch_ != nullptr; }
  // Sends what has been published since the last call. The batch goes on.
  bool sendPublished() { return batching() && sendUpTo(published()); }
  // For a program that will not be back to do it.
  void endPublishedBatch();

 private:
  size_t published() const { return std::atomic_ref(*published_).load(std::memory_order_acquire); }
  bool sendUpTo(size_t size);

  Bytes memory_;
  uint32_t* published_ = nullptr;
  Connection* batch_ = nullptr;
  size_t sent_ = 0;
};

}  // namespace sdp::engine
