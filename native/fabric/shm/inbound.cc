#include "fabric/shm/inbound.h"

#include <cstring>
#include <new>

#include "fabric/os/system_failure.h"

namespace sdp::shm {
namespace {

// A token is a pool offset, whose low bits are free to say where the buffer's message is now.
constexpr uint32_t kInArena = 1;
constexpr uint32_t kOnHeap = 2;

}  // namespace

Failure Inbound::allocate(uint32_t size, Buffer& buffer) {
  Failure failure =
      link_.pool().allocate(link_.peerHasArena() ? std::min(size, kStubSize) : size, buffer.token);
  if (!failure) buffer = {link_.pool().at(buffer.token), size, buffer.token};
  return failure;
}

void Inbound::discardMessage(Buffer& buffer) {
  if ((buffer.token & kInArena) != 0) link_.markRecord(slot_, buffer.data, RecordState::kDone);
  if ((buffer.token & kOnHeap) != 0) delete[] buffer.data;
  buffer.token &= ~(kInArena | kOnHeap);
}

void Inbound::release(Buffer buffer) {
  discardMessage(buffer);
  link_.pool().release(buffer.token);
}

void Inbound::post(Buffer buffer) {
  discardMessage(buffer);
  const uint32_t offset = buffer.token;
  const uint32_t index = posted_++ % kMaxPostedReceives;
  ring_[index] = {offset, buffer.size};
  const PostedBuffer shown{offset, std::min(buffer.size, link_.pool().capacityAt(offset))};
  own_.buffers[index].store(shown.pack(), std::memory_order_relaxed);
  own_.posted.store(posted_, std::memory_order_release);
}

// The budget has room for a small buffer's worth on the heap. A longer message stays where it is.
void Inbound::park(Buffer& buffer, Bytes& contents) {
  if ((buffer.token & kInArena) == 0) return;
  auto* copy = contents.size() <= kSmallBufferSize ? new (std::nothrow) std::byte[contents.size()] : nullptr;
  if (copy == nullptr) return link_.markRecord(slot_, buffer.data, RecordState::kParked);
  std::memcpy(copy, contents.data(), contents.size());
  discardMessage(buffer);
  buffer = {copy, buffer.size, buffer.token | kOnHeap};
  contents = {copy, contents.size()};
}

Failure Inbound::take(Buffer& buffer, uint32_t& length) {
  const auto [offset, size] = ring_[received_ % kMaxPostedReceives];
  buffer = {link_.pool().at(offset), size, offset};
  const Prefix prefix = Prefix::load(buffer.data);
  length = prefix.length;
  if (length > (prefix.inArena ? size : std::min(size, link_.pool().capacityAt(offset))))
    return violation("a message longer than its buffer");
  if (prefix.inArena) {
    // Or it would be released again if this stub were still posted when the connection closed.
    Prefix{}.store(buffer.data);
    buffer = {Arena::find(link_.region(), link_.side(), prefix.offset, length), size, offset | kInArena};
    if (buffer.data == nullptr)
      return errno == ERANGE ? violation("a message outside the arena") : systemFailure("mmap");
  }
  received_++;
  return {};
}

std::vector<uint32_t> Inbound::postedTokens() const {
  std::vector<uint32_t> tokens;
  tokens.reserve(posted_ - received_);
  for (uint32_t i = received_; i != posted_; i++) tokens.push_back(ring_[i % kMaxPostedReceives].token);
  return tokens;
}

}  // namespace sdp::shm
