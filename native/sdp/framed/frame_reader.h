#pragma once

#include "sdp/byte_queue.h"
#include "sdp/framed/messages.h"
#include "sdp/framed/tcp.h"

namespace sdp::framed {

// For bytes on their way to a queue, or to be dropped.
using Scratch = std::array<std::byte, 16 << 10>;

// Reads frames from the TCP connection. It never reads beyond the frame that it is in, since plain bytes for
// another holder may follow.
class FrameReader {
 public:
  class Handler {
   public:
    // For any but a Data frame. False if the peer has broken the rules.
    virtual bool onFrame(const Frame& frame, ByteQueue& body) = 0;

   protected:
    ~Handler() = default;
  };

  enum class State : uint8_t {
    kFramed,
    kPlain,   // the last frame has been read
    kEnded,   // the peer's FIN came, between two frames
    kFailed,  // the error is in the Context
  };

  FrameReader(Context& context, Handler& handler)
      : context_(context), handler_(handler), body_(context.stack.budget()) {}

  State state() const { return state_; }
  // Goes on to the first byte of the stream from `offset` on, and drops those before it.
  void advance(uint64_t offset);
  // Whether that stopped early, to give others a turn.
  bool hasMore() const { return hasMore_; }
  // Where in the stream its next byte belongs, if it is within a Data frame.
  std::optional<uint64_t> nextOffset() const {
    return inData() ? std::optional(frame_.offset) : std::nullopt;
  }
  // Returns how many bytes from there it could read.
  size_t readData(MutableBytes out);
  void fail(int error);

 private:
  bool inData() const {
    return state_ == State::kFramed && got_ == Frame::kSize && frame_.type == Frame::Type::kData;
  }
  size_t receive(MutableBytes out);
  bool readHeader();
  bool readBody();

  Context& context_;
  Handler& handler_;
  std::array<std::byte, Frame::kSize> header_{};
  size_t got_ = 0;  // of the header
  Frame frame_;     // what is left of it
  ByteQueue body_;
  State state_ = State::kFramed;
  bool hasMore_ = false;
};

}  // namespace sdp::framed
