#include "sdp/inbox.h"

#include <algorithm>
#include <cstring>

namespace sdp {

[[gnu::hot]] size_t Inbox::take(MutableBytes out) {
  size_t taken = packed_.empty() ? 0 : packed_.take(out);
  while (taken < out.size() && hasParts()) {
    Bytes& bytes = parts_[next_].bytes;
    const size_t count = std::min(out.size() - taken, bytes.size());
    std::memcpy(&out[taken], bytes.data(), count);
    taken += count;
    bytes = bytes.subspan(count);
    if (bytes.empty()) giveBackOldest();
  }
  size_ -= taken;
  return taken;
}

void Inbox::pack(uint64_t limit) {
  while (hasParts() && packed_.append(parts_[next_].bytes, limit)) giveBackOldest();
  firstNew_ = parts_.size();
}

bool Inbox::packAll() {
  bool whole = true;
  for (; hasParts(); giveBackOldest()) whole = whole && packed_.appendPaidFor(parts_[next_].bytes);
  size_ = packed_.size();
  return whole;
}

void Inbox::clear() {
  while (hasParts()) giveBackOldest();
  packed_.clear();
  size_ = 0;
}

[[gnu::hot]] void Inbox::giveBackOldest() {
  parts_[next_].owner->takeBack(parts_[next_].buffer);
  next_++;
  // A bulk stream may never leave it empty.
  if (next_ < parts_.size() && next_ < kMaxPostedReceives) return;
  parts_.erase(parts_.begin(), parts_.begin() + static_cast<ptrdiff_t>(next_));
  firstNew_ -= std::min(firstNew_, next_);
  next_ = 0;
}

}  // namespace sdp
