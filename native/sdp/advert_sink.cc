#include "sdp/advert_sink.h"

#include <algorithm>

namespace sdp {
namespace {

// Enough to keep a link busy, and all that one advert can make this end allocate.
constexpr uint32_t kDeepestPipeline = 4;

}  // namespace

void AdvertSink::start(QueuePair& pair, RemoteRange from, uint32_t size, uint32_t depth) {
  pair_ = &pair;
  next_ = from;
  unasked_ = size;
  depth_ = std::min(depth, kDeepestPipeline);
  declined_ = depth == 0;
}

void AdvertSink::pull() {
  const uint32_t readSize = settings_.readSize;
  while (unasked_ > 0 && !declined_ && inFlight_ < depth_ * readSize) {
    Buffer buffer;
    const bool charged = account_.tryCharge(readSize, account_.budget().growthLimit());
    if (!charged || pair_->allocate(readSize, buffer)) {
      if (charged) account_.refund(readSize);
      declined_ = account_.bytes() == 0;  // otherwise a buffer will soon be back
      return;
    }
    const uint32_t length = std::min(unasked_, readSize);
    pair_->rdma()->postRead(buffer, length, next_);
    next_.address += length;
    unasked_ -= length;
    inFlight_ += length;
  }
}

Bytes AdvertSink::onRead(Buffer buffer) {
  const uint32_t length = std::min(inFlight_, settings_.readSize);
  inFlight_ -= length;
  unreported_ += length;
  return {buffer.data, length};
}

void AdvertSink::takeBack(Buffer buffer) {
  pair_->release(buffer);
  account_.refund(buffer.size);
}

void AdvertSink::close() {
  account_.refund(account_.bytes());
  unasked_ = inFlight_ = unreported_ = 0;
  pair_ = nullptr;
}

}  // namespace sdp
