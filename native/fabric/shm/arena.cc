#include "fabric/shm/arena.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace sdp::shm {
namespace {

constexpr uint32_t kSize = kSegmentSize;
constexpr uint32_t kBackingStep = 64 << 10;
constexpr uint32_t kShortestPart = 16 << 10;
// Waking a sender costs the receiver a system call, which should buy more than one message.
constexpr uint32_t kRoomForWaiters = kSize / 4;
// A ring that is never empty would pass through all its pages, however little it held at once.
constexpr uint32_t kEarliestWrap = 512 << 10;

constexpr uint32_t roundUp(uint32_t size, uint32_t unit) { return (size + unit - 1) / unit * unit; }

std::atomic_ref<RecordState> stateAt(std::byte* record) {
  return std::atomic_ref(*reinterpret_cast<RecordState*>(record));
}

}  // namespace

std::atomic_ref<RecordState> Arena::stateOf(const Record& record) {
  return stateAt(region_.at(start_ + record.offset));
}

void Arena::reclaim() {
  while (!records_.empty() &&
         stateOf(records_.front()).load(std::memory_order_acquire) == RecordState::kDone) {
    used_ -= records_.front().size;
    records_.pop_front();
  }
}

// The gap in which the next record goes, which may be shorter than `size`.
Arena::Record Arena::nextGap(uint32_t size) const {
  if (records_.empty()) return {0, kSize};
  const uint32_t tail = records_.front().offset;
  const uint32_t head = records_.back().offset + records_.back().size;
  if (head <= tail) return {head, tail - head};
  const bool wrap =
      kSize - head < size ? tail > kSize - head : tail >= std::max(kEarliestWrap, 3 * (used_ + size));
  return wrap ? Record{0, tail} : Record{head, kSize - head};
}

// A parked record that is in the way is stepped over, which makes it the newest.
Arena::Record Arena::findGap(uint32_t size, uint32_t least, bool& allParked) {
  for (size_t steps = records_.size();; steps--) {
    reclaim();
    const Record gap = nextGap(size);
    if (gap.size >= least ||
        stateOf(records_.front()).load(std::memory_order_relaxed) != RecordState::kParked)
      return gap;
    allParked = steps == 0;
    if (allParked) return gap;
    records_.push_back(records_.front());
    records_.pop_front();
  }
}

Arena::Room Arena::take(uint32_t wanted) {
  const uint32_t size = roundUp(kBufferPrefix + wanted, kCacheLine);
  const uint32_t least = std::min(size, kShortestPart);
  bool allParked = false;
  Record record = findGap(size, least, allParked);
  if (record.size < least) return {.hopeless = allParked};
  record.size = std::min(record.size, size);

  std::byte* memory = region_.at(start_ + record.offset);
  const uint32_t end = roundUp(record.offset + record.size, kBackingStep);
  if (memory == nullptr || (end > backed_ && region_.back(start_ + backed_, end - backed_)))
    return {.hopeless = true};
  backed_ = std::max(backed_, end);
  highWater_ = std::max(highWater_, end);

  stateAt(memory).store(RecordState::kPending, std::memory_order_relaxed);
  records_.push_back(record);
  used_ += record.size;
  return {memory + kBufferPrefix, std::min(wanted, record.size - kBufferPrefix), record.offset};
}

uint32_t Arena::roomForWaiters() {
  bool allParked = false;
  const uint32_t gap = findGap(kRoomForWaiters, kRoomForWaiters, allParked).size;
  return allParked ? kRoomForWaiters : gap >= kRoomForWaiters ? gap : 0;
}

bool Arena::watch() {
  if (roomForWaiters() > 0) return false;
  // The receiver finishes records nearly in order, so the last one that is in the way will go last.
  size_t count = 0;
  for (uint32_t freed = 0; count < records_.size() && freed < kRoomForWaiters; count++)
    freed += records_[count].size;
  while (count-- > 0) {
    RecordState seen = RecordState::kPending;
    if (stateOf(records_[count])
            .compare_exchange_strong(seen, RecordState::kWatched, std::memory_order_relaxed) ||
        (seen != RecordState::kDone && seen != RecordState::kParked)) {
      return true;
    }
  }
  return false;
}

void Arena::trim() {
  reclaim();
  uint32_t keep = std::exchange(highWater_, 0);
  for (const Record& record : records_)
    keep = std::max(keep, roundUp(record.offset + record.size, kBackingStep));
  if (keep < backed_) region_.punch(start_ + keep, backed_ - keep);
  backed_ = keep;
}

std::byte* Arena::find(Region& region, Side receiver, uint32_t offset, uint32_t length) {
  if (offset % kCacheLine != 0 || uint64_t{offset} + kBufferPrefix + length > kSize) {
    errno = ERANGE;
    return nullptr;
  }
  std::byte* record = region.at(arenaStart(receiver) + offset);
  return record != nullptr ? record + kBufferPrefix : nullptr;
}

bool Arena::mark(std::byte* message, RecordState state) {
  return stateAt(message - kBufferPrefix).exchange(state, std::memory_order_release) == RecordState::kWatched;
}

}  // namespace sdp::shm
