#include "sdp/framed/frame_reader.h"

namespace sdp::framed {
namespace {

constexpr size_t kLargestWelcome = 256;
// More than a window and the kernel's buffers can hold together.
constexpr size_t kLargestHandBack = 128 << 20;
// So that a peer which sends nothing but repeats can't hold a thread.
constexpr int kStepsPerCall = 1024;

size_t largestBody(Frame::Type type) {
  if (type == Frame::Type::kData) return UINT32_MAX;
  return type == Frame::Type::kWelcome    ? kLargestWelcome
         : type == Frame::Type::kHandBack ? kLargestHandBack
                                          : 0;
}

}  // namespace

void FrameReader::fail(int error) {
  state_ = State::kFailed;
  context_.onResult(-error);
}

size_t FrameReader::receive(MutableBytes out) {
  const int64_t count = context_.tcp.receive(out);
  if (count > 0) return count;
  // After a write has taken the kernel's error, a reset looks like an end.
  if (count == 0) got_ > 0 || context_.wasReset ? fail(ECONNRESET) : void(state_ = State::kEnded);
  if (count < 0 && count != -EAGAIN) fail(static_cast<int>(-count));
  return 0;
}

bool FrameReader::readHeader() {
  got_ += receive(std::span(header_).subspan(got_));
  if (got_ < Frame::kSize) return false;
  frame_ = decodeFrame(header_);
  if (frame_.length > largestBody(frame_.type) || frame_.offset + frame_.length < frame_.offset) fail(EPROTO);
  if (inData() && frame_.length == 0) got_ = 0;
  return true;
}

bool FrameReader::readBody() {
  if (frame_.length > 0) {
    Scratch scratch;
    const size_t count = receive(std::span(scratch).first(std::min<size_t>(scratch.size(), frame_.length)));
    if (!body_.append(std::span(scratch).first(count), UINT64_MAX)) fail(ENOMEM);
    frame_.length -= count;
    return count > 0;
  }
  got_ = 0;
  if (frame_.type == Frame::Type::kPlain) state_ = State::kPlain;
  if (!handler_.onFrame(frame_, body_)) fail(EPROTO);
  body_.clear();
  return true;
}

void FrameReader::advance(uint64_t offset) {
  for (int steps = 0; state_ == State::kFramed; steps++) {
    hasMore_ = steps == kStepsPerCall;
    if (hasMore_) return;
    if (got_ < Frame::kSize) {
      if (!readHeader()) return;
    } else if (!inData()) {
      if (!readBody()) return;
    } else {
      Scratch scratch;
      const uint64_t repeated = offset - std::min(offset, frame_.offset);
      if (repeated == 0 ||
          readData(std::span(scratch).first(std::min<uint64_t>(scratch.size(), repeated))) == 0)
        return;
    }
  }
  hasMore_ = false;
}

size_t FrameReader::readData(MutableBytes out) {
  const size_t count = receive(out.first(std::min<size_t>(out.size(), frame_.length)));
  frame_.offset += count;
  frame_.length -= count;
  if (frame_.length == 0) got_ = 0;
  return count;
}

}  // namespace sdp::framed
