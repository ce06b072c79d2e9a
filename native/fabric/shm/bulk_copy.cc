#include "fabric/shm/bulk_copy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace sdp::shm {

#ifdef __x86_64__
constexpr bool kHasStreamingStores = true;
#else
constexpr bool kHasStreamingStores = false;
#endif

void CopyPolicy::onCopy(size_t size, std::chrono::nanoseconds took) {
  bytes_ += size;
  nanoseconds_ += std::min<uint64_t>(took.count(), size * kMostNanosecondsPerByte);
  if (bytes_ < kPeriodBytes) return;
  const double pace =
      static_cast<double>(std::exchange(nanoseconds_, 0)) / static_cast<double>(std::exchange(bytes_, 0));
  if (!isTrial_) {
    usualPace_ = pace;
    isTrial_ = --periodsUntilTrial_ == 0;
    return;
  }
  // Streaming must win clearly, since the reader then has to fetch the bytes from main memory.
  constexpr double kLeastGain = 1.5;
  const auto [streamed, ordinary] = streams() ? std::pair(pace, usualPace_) : std::pair(usualPace_, pace);
  prefersStreaming_ = streamed * kLeastGain < ordinary;
  isTrial_ = false;
  periodsUntilTrial_ = kPeriodsPerTrial;
}

void copyStreaming(MutableBytes to, Bytes from) {
  size_t done = 0;
#ifdef __x86_64__
  done = std::min(-reinterpret_cast<uintptr_t>(to.data()) % kCacheLine, from.size());
  std::memcpy(to.data(), from.data(), done);
  for (; from.size() - done >= kCacheLine; done += kCacheLine) {
    const auto* source = reinterpret_cast<const __m128i*>(&from[done]);
    auto* target = reinterpret_cast<__m128i*>(&to[done]);
#pragma GCC unroll 4
    for (size_t i = 0; i < kCacheLine / sizeof(__m128i); i++)
      _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
  }
  _mm_sfence();
#endif
  std::memcpy(to.data() + done, from.data() + done, from.size() - done);
}

void copyBulk(CopyPolicy& policy, MutableBytes to, Bytes from) {
  if (!kHasStreamingStores) return void(std::memcpy(to.data(), from.data(), from.size()));
  const auto start = std::chrono::steady_clock::now();
  policy.streams() ? copyStreaming(to, from) : void(std::memcpy(to.data(), from.data(), from.size()));
  policy.onCopy(from.size(), std::chrono::steady_clock::now() - start);
}

}  // namespace sdp::shm
