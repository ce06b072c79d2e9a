#pragma once

#include "fabric/tcp/frame.h"

namespace sdp::tcp {

// Cuts a socket's bytes into frames. Most of a large message goes straight to its buffer.
class FrameReader {
 public:
  class Sink {
   public:
    // Where a message's body goes, or null to drop it. Asked for each piece, since the pair may go meanwhile.
    virtual std::byte* bufferFor(const FrameHeader& message) = 0;
    // `body` is empty for a message. False if the frame breaks the protocol.
    virtual bool onFrame(const FrameHeader& header, Bytes body) = 0;

   protected:
    ~Sink() = default;
  };

  explicit FrameReader(Sink& sink) : sink_(sink) {}

  // Reads a bounded amount, and gives an errno: 0 if there may be more, EAGAIN if there is none now, EPIPE at
  // the end of the stream, EPROTO for a bad frame, or the socket's own.
  int read(int socket);

 private:
  // Where the next bytes belong, or null if they are to be dropped.
  std::byte* destination();
  size_t missing() const { return (header_ ? header_->bodySize() : FrameHeader::kSize) - filled_; }
  [[nodiscard]] bool copyIn(Bytes bytes);
  [[nodiscard]] bool advance(size_t count);

  Sink& sink_;
  std::optional<FrameHeader> header_;  // while its body is being read
  size_t filled_ = 0;                  // of the header or the body
  FrameHeader::Encoded encoded_{};
  std::array<std::byte, kMaxReplyData> privateData_{};
};

}  // namespace sdp::tcp
