#include "sdp/framed/frame_writer.h"

namespace sdp::framed {
namespace {

constexpr size_t kLargestDataFrame = 256 << 10;

}  // namespace

void FrameWriter::append(ByteQueue& queue, Bytes bytes) {
  if (!context_.failed && !queue.append(bytes, UINT64_MAX)) context_.onResult(-ENOMEM);
}

bool FrameWriter::flush() {
  while (!queue_.empty() && !context_.failed) {
    const iovec piece = toIovec(queue_.front());
    const int64_t count = context_.tcp.send(Gather({&piece, 1}));
    if (count == -EAGAIN) return false;
    if (context_.onResult(count) > 0) queue_.drop(count);
  }
  queue_.clear();
  return !context_.failed;
}

// A frame's length comes first, so each is sized to the kernel's room. Otherwise its tail would have to wait
// here, within reach of this process's death, although the program had been told that it was written.
size_t FrameWriter::sendData(uint64_t offset, Gather& bytes, ByteQueue& log) {
  size_t done = 0;
  std::vector<std::byte> frame;
  while (bytes.size() > 0 && flush()) {
    const auto length =
        static_cast<uint32_t>(std::min({bytes.size(), context_.tcp.sendRoom(), kLargestDataFrame}));
    if (length == 0) break;
    frame.resize(Frame::kSize + length);
    std::ranges::copy(encodeFrame({Frame::Type::kData, length, offset + done}), frame.begin());
    bytes.take(std::span(frame).last(length));
    const iovec piece{frame.data(), frame.size()};
    const int64_t count = context_.onResult(context_.tcp.send(Gather({&piece, 1})));
    append(queue_, std::span(frame).subspan(std::max<int64_t>(count, 0)));
    append(log, std::span(frame).last(length));
    if (!context_.failed) done += length;
  }
  return done;
}

void FrameWriter::send(Frame::Type type, uint64_t offset, std::span<const Bytes> body) {
  uint32_t length = 0;
  for (const Bytes piece : body) length += piece.size();
  append(queue_, encodeFrame({type, length, offset}));
  for (const Bytes piece : body) append(queue_, piece);
  flush();
}

void FrameWriter::sendPlain(ByteQueue& bytes) {
  bytes.prepend(queue_);
  queue_.prepend(bytes);
  flush();
}

}  // namespace sdp::framed
