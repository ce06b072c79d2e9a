#include "fabric/tcp/frame_reader.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace sdp::tcp {

int FrameReader::read(int socket) {
  constexpr int kReadsPerTurn = 16;
  constexpr size_t kBytesPerTurn = 1 << 20;
  std::array<std::byte, 16 << 10> following;
  size_t total = 0;
  for (int i = 0; i < kReadsPerTurn && total < kBytesPerTurn; i++) {
    std::byte* place = destination();
    const size_t inPlace = place != nullptr ? missing() : 0;
    std::array<iovec, 2> parts{{{place, inPlace}, {following.data(), following.size()}}};
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    const ssize_t result = recvmsg(socket, &message, MSG_DONTWAIT);
    if (result <= 0) return result == 0 ? EPIPE : errno;

    const auto size = static_cast<size_t>(result);
    const size_t placed = std::min(size, inPlace);
    if (!advance(placed) || !copyIn(Bytes(following).first(size - placed))) return EPROTO;
    if (size < inPlace + following.size()) break;
    total += size;
  }
  return 0;
}

std::byte* FrameReader::destination() {
  if (!header_) return encoded_.data() + filled_;
  std::byte* start = header_->type == FrameType::kMessage ? sink_.bufferFor(*header_) : privateData_.data();
  return start != nullptr ? start + filled_ : nullptr;
}

bool FrameReader::copyIn(Bytes bytes) {
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), missing());
    if (std::byte* place = destination()) std::copy_n(bytes.data(), count, place);
    bytes = bytes.subspan(count);
    if (!advance(count)) return false;
  }
  return true;
}

bool FrameReader::advance(size_t count) {
  filled_ += count;
  if (missing() > 0) return true;
  filled_ = 0;
  if (!header_) {
    header_ = FrameHeader::decode(encoded_);
    if (!header_ || missing() > 0) return header_.has_value();
  }
  const FrameHeader header = *std::exchange(header_, std::nullopt);
  const size_t size = header.type == FrameType::kMessage ? 0 : header.bodySize();
  return sink_.onFrame(header, Bytes(privateData_).first(size));
}

}  // namespace sdp::tcp
