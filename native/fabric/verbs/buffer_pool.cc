#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "fabric/os/system_failure.h"

namespace sdp::verbs {
namespace {

constexpr size_t kFirstSlab = 32 << 10;
constexpr size_t kLargestSlab = 1 << 20;
constexpr uint32_t kHeaderSize = 16;

size_t strideOf(uint32_t size) { return (std::max(size, 1U) + kCacheLine - 1) / kCacheLine * kCacheLine; }

// Sends come in every length, so they round up to the sizes that receivers use: a power of two and a header.
uint32_t sendClassOf(uint32_t size) {
  return size <= BufferPool::kSmallSize ? BufferPool::kSmallSize
                                        : std::bit_ceil(size - kHeaderSize) + kHeaderSize;
}

struct Unmapper {
  size_t length;
  void operator()(std::byte* start) const { munmap(start, length); }
};
using Pages = std::unique_ptr<std::byte, Unmapper>;

Pages mapPages(size_t length) {
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return {nullptr, {}};
  // Otherwise fork() copies every pinned page or, on an old kernel, takes it from under the adapter.
  madvise(start, length, MADV_DONTFORK);
  return {static_cast<std::byte*>(start), {length}};
}

}  // namespace

struct BufferPool::Slab {
  Pages pages;
  Registration registration;
  SizeClass* sizeClass = nullptr;
  uint32_t size = 0;
  uint32_t token = 0;
  size_t capacity = 0;
  std::vector<std::byte*> free{};
  bool recent = true;  // used since the last trim()

  bool empty() const { return free.size() == capacity; }
};

BufferPool::BufferPool(ibv_pd* domain, Counters& counters) : domain_(domain), counters_(counters) {}

BufferPool::~BufferPool() = default;

Failure BufferPool::takeForReceive(uint32_t size, Buffer& buffer) {
  buffer = take(size);
  if (buffer.data != nullptr) return {};

  limit_ = LockLimit();
  const Use use = size <= kSmallSize ? Use::kSmall : Use::kLargeReceive;
  const int error = grow(size, use);
  if (error == kOverLimit) return limit_.shortage(roundUpToPages(size));
  if (error != 0) return LockLimit::explain("ibv_reg_mr", error, roundUpToPages(size));
  buffer = take(size);
  return {};
}

Buffer BufferPool::takeForSend(uint32_t size) {
  size = sendClassOf(size);
  if (const Buffer buffer = take(size); buffer.data != nullptr || refusing_) return buffer;
  refusing_ = grow(size, size <= kSmallSize ? Use::kSmall : Use::kLargeSend) > 0;
  return take(size);
}

Buffer BufferPool::take(uint32_t size) {
  const auto found = classes_.find(size);
  if (found == classes_.end() || found->second.withRoom.empty()) return {};
  Slab& slab = *found->second.withRoom.back();
  if (slab.empty()) emptySlabs_--;
  const Buffer buffer{slab.free.back(), size, slab.token};
  slab.free.pop_back();
  if (slab.free.empty()) found->second.withRoom.pop_back();
  return buffer;
}

void BufferPool::give(Buffer buffer) {
  Slab& slab = *slabs_[buffer.token];
  if (slab.free.empty()) slab.sizeClass->withRoom.push_back(&slab);
  slab.free.push_back(buffer.data);
  slab.recent = true;
  if (slab.empty()) emptySlabs_++;
}

// Each slab doubles its class, so that registrations are few, but none is a big part of a small limit.
int BufferPool::grow(uint32_t size, Use use) {
  const size_t stride = strideOf(size);
  const auto found = classes_.find(size);
  const size_t held = found == classes_.end() ? 0 : found->second.buffers * stride;
  const size_t aim = std::min(std::clamp(held, kFirstSlab, kLargestSlab), limit_.bytes() / 32);
  int error = 0;
  for (size_t count = std::max<size_t>(aim / stride, 1); count > 0; count /= 2) {
    const size_t length = roundUpToPages(count * stride);
    error = length > limit_.room(use) ? kOverLimit : addSlab(size, length, use);
    if (error != kOverLimit && error != ENOMEM) break;
  }
  return error;
}

int BufferPool::addSlab(uint32_t size, size_t length, Use use) {
  Pages pages = mapPages(length);
  if (!pages) return errno;
  std::byte* start = pages.get();
  std::unique_ptr<Slab> slab(new Slab{
      .pages = std::move(pages),
      .registration = Registration(domain_, {start, length}, IBV_ACCESS_LOCAL_WRITE, use, counters_)});
  if (!slab->registration) return positiveErrno(errno);

  const size_t stride = strideOf(size);
  slab->size = size;
  slab->capacity = length / stride;
  for (size_t i = slab->capacity; i-- > 0;) slab->free.push_back(start + i * stride);
  slab->sizeClass = &classes_[size];
  slab->sizeClass->buffers += slab->capacity;
  slab->sizeClass->withRoom.push_back(slab.get());
  emptySlabs_++;

  const auto token = static_cast<uint32_t>(std::find(slabs_.begin(), slabs_.end(), nullptr) - slabs_.begin());
  slabs_.resize(std::max<size_t>(slabs_.size(), token + 1));
  keys_.resize(slabs_.size());
  slab->token = token;
  keys_[token] = slab->registration.get()->lkey;
  slabs_[token] = std::move(slab);
  return 0;
}

void BufferPool::dropEmptySlabs(bool evenIfRecent) {
  for (auto& slab : slabs_) {
    if (!slab || !slab->empty() || (slab->recent && !evenIfRecent)) continue;
    std::erase(slab->sizeClass->withRoom, slab.get());
    slab->sizeClass->buffers -= slab->capacity;
    if (slab->sizeClass->buffers == 0) classes_.erase(slab->size);
    emptySlabs_--;
    slab.reset();
  }
}

bool BufferPool::dropSpareSlabs() {
  if (emptySlabs_ == 0) return false;
  dropEmptySlabs(true);
  return true;
}

void BufferPool::trim() {
  dropEmptySlabs(false);
  for (const auto& slab : slabs_) {
    if (slab) slab->recent = false;
  }
  // The fullest slabs are drawn on first, so that the others get a chance to empty.
  for (auto& [size, sizeClass] : classes_) {
    std::ranges::sort(sizeClass.withRoom, std::greater{}, [](const Slab* slab) { return slab->free.size(); });
  }
  limit_ = LockLimit();
  refusing_ = false;
}

}  // namespace sdp::verbs
#endif
