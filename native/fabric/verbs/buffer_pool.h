// Registered memory that no peer can reach, cut into buffers. Each size has slabs of its own.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "fabric/verbs/locked_memory.h"

namespace sdp::verbs {

class BufferPool {
 public:
  // Anything above this is a large use of locked memory.
  static constexpr uint32_t kSmallSize = kSmallBufferSize;

  BufferPool(ibv_pd* domain, Counters& counters);
  ~BufferPool();

  Failure takeForReceive(uint32_t size, Buffer& buffer);
  // At least `size` bytes, or none. Being refused costs no system call, since it may happen for every
  // message.
  Buffer takeForSend(uint32_t size);
  void give(Buffer buffer);
  uint32_t keyOf(Buffer buffer) const { return keys_[buffer.token]; }

  const LockLimit& limit() const { return limit_; }
  bool needsTrim() const { return emptySlabs_ > 0 || refusing_; }
  void trim();
  // Unlocks at once all that no buffer is using, and says whether there was any.
  bool dropSpareSlabs();
  bool empty() const { return classes_.empty(); }

 private:
  struct Slab;
  struct SizeClass {
    std::vector<Slab*> withRoom;
    size_t buffers = 0;
  };

  Buffer take(uint32_t size);
  // These return an errno value, or kOverLimit.
  int grow(uint32_t size, Use use);
  int addSlab(uint32_t size, size_t length, Use use);
  void dropEmptySlabs(bool evenIfRecent);

  static constexpr int kOverLimit = -1;

  ibv_pd* domain_;
  Counters& counters_;
  LockLimit limit_;
  std::map<uint32_t, SizeClass> classes_;
  std::vector<std::unique_ptr<Slab>> slabs_;  // by Buffer::token, with gaps
  std::vector<uint32_t> keys_;                // likewise
  size_t emptySlabs_ = 0;
  bool refusing_ = false;  // the kernel refused a send buffer, and isn't asked again until trim()
};

}  // namespace sdp::verbs
