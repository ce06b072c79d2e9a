#include "addon/delivery.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

namespace sdp::addon {
namespace {

// Must agree with lib/stream/reader.ts.
constexpr size_t kBlockSize = 256 << 10;
// V8 collects after some tens of megabytes of dead chunks, and this has to outlast that.
constexpr size_t kBlockCount = 1024;

// One for the process, and never destroyed: finalizers run until the last thread has gone.
class Blocks {
 public:
  static Blocks& instance() {
    static auto* blocks = new Blocks;
    return *blocks;
  }

  std::byte* take() {
    const std::lock_guard lock(mutex_);
    if (free_.empty()) return nullptr;
    std::byte* block = free_.back();
    free_.pop_back();
    untouched_ = std::min(untouched_, free_.size());
    clean_ = std::min(clean_, free_.size());
    return block;
  }

  void giveBack(std::byte* block) {
    const std::lock_guard lock(mutex_);
    free_.push_back(block);
  }

  bool tidy() {
    const std::lock_guard lock(mutex_);
    for (; clean_ < untouched_; clean_++) madvise(free_[clean_], kBlockSize, MADV_DONTNEED);
    untouched_ = free_.size();
    return clean_ < free_.size();
  }

 private:
  Blocks() {
    void* memory = mmap(nullptr, kBlockSize * kBlockCount, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return;
    madvise(memory, kBlockSize * kBlockCount, MADV_HUGEPAGE);
    for (size_t i = kBlockCount; i > 0; i--)
      free_.push_back(static_cast<std::byte*>(memory) + (i - 1) * kBlockSize);
    clean_ = untouched_ = free_.size();
  }

  std::mutex mutex_;
  std::vector<std::byte*> free_;  // the most recently used last
  size_t untouched_ = 0;          // so many at the front have not been taken since tidy()
  size_t clean_ = 0;              // and so many have no pages
};

std::atomic<bool> used{false};

}  // namespace

Napi::Value takeDeliveryBlock(Napi::Env env, size_t size, MutableBytes& bytes) {
  used.store(true, std::memory_order_relaxed);
  std::byte* block = size <= kBlockSize ? Blocks::instance().take() : nullptr;
  if (block == nullptr) return {};
  const auto finalize = [](napi_env, void* data, void*) {
    Blocks::instance().giveBack(static_cast<std::byte*>(data));
  };
  napi_value buffer = nullptr;
  if (napi_create_external_arraybuffer(env, block, size, finalize, nullptr, &buffer) != napi_ok) return {};
  bytes = {block, size};
  return {env, buffer};
}

bool tidyDeliveryBlocks() { return used.load(std::memory_order_relaxed) && Blocks::instance().tidy(); }

}  // namespace sdp::addon
