#include "addon/delivery.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "addon/environment.h"

namespace sdp::addon {
namespace {

// One huge page, where the kernel has them.
constexpr size_t kSlabSize = 2 << 20;
// V8 lets about 64 MiB of dead chunks build up before it collects, and this has to outlast that.
constexpr size_t kSlabCount = 64;
constexpr size_t kAlignment = 64;

// Blocks are cut from one slab after another, and a slab is used again once all its blocks are back.
// There is one set for the process, never destroyed: finalizers run until the last thread has gone.
class Slabs {
 public:
  static Slabs& instance() {
    static auto* slabs = new Slabs;
    return *slabs;
  }

  std::byte* take(size_t size) {
    const std::lock_guard lock(mutex_);
    if (cut_ + size > kSlabSize && !nextSlab()) return nullptr;
    std::byte* block = start_ + current_ * kSlabSize + cut_;
    cut_ += (size + kAlignment - 1) / kAlignment * kAlignment;
    users_[current_]++;
    return block;
  }

  void giveBack(const std::byte* block) {
    const std::lock_guard lock(mutex_);
    letGo((block - start_) / kSlabSize);
  }

  bool tidy() {
    const std::lock_guard lock(mutex_);
    for (; clean_ < untouched_; clean_++)
      madvise(start_ + free_[clean_] * kSlabSize, kSlabSize, MADV_DONTNEED);
    leaveSlab();
    untouched_ = free_.size();
    return clean_ < free_.size();
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  Slabs() {
    size_t size = (kSlabCount + 1) * kSlabSize;
    void* memory =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return;
    start_ = static_cast<std::byte*>(std::align(kSlabSize, kSlabCount * kSlabSize, memory, size));
    madvise(start_, kSlabCount * kSlabSize, MADV_HUGEPAGE);
    for (size_t i = kSlabCount; i > 0; i--) free_.push_back(i - 1);
    clean_ = untouched_ = free_.size();
  }

  bool nextSlab() {
    leaveSlab();
    if (free_.empty()) return false;
    current_ = free_.back();
    free_.pop_back();
    untouched_ = std::min(untouched_, free_.size());
    clean_ = std::min(clean_, free_.size());
    users_[current_] = 1;
    cut_ = 0;
    return true;
  }

  void leaveSlab() {
    if (current_ != kNone) letGo(current_);
    current_ = kNone;
    cut_ = kSlabSize;
  }

  void letGo(size_t slab) {
    if (--users_[slab] == 0) free_.push_back(slab);
  }

  std::mutex mutex_;
  std::byte* start_ = nullptr;
  std::array<uint32_t, kSlabCount> users_{};  // its blocks, and one more while it is being cut
  std::vector<size_t> free_;                  // the most recently used last
  size_t untouched_ = 0;                      // so many at the front have not been taken since tidy()
  size_t clean_ = 0;                          // and so many have no pages
  size_t current_ = kNone;
  size_t cut_ = kSlabSize;
};

std::atomic<bool> used{false};

void finalize(napi_env env, void* block, void*) {
  Slabs::instance().giveBack(static_cast<std::byte*>(block));
  if (Environment* environment = Environment::of(env)) environment->driver().tidyLater();
}

}  // namespace

Napi::Value takeDeliveryBlock(Napi::Env env, size_t size, MutableBytes& bytes) {
  used.store(true, std::memory_order_relaxed);
  std::byte* block = size <= kSlabSize ? Slabs::instance().take(size) : nullptr;
  napi_value buffer = nullptr;
  if (block == nullptr ||
      napi_create_external_arraybuffer(env, block, size, finalize, nullptr, &buffer) != napi_ok) {
    return {};
  }
  bytes = {block, size};
  return {env, buffer};
}

bool tidyDeliveryBlocks() { return used.load(std::memory_order_relaxed) && Slabs::instance().tidy(); }

}  // namespace sdp::addon
