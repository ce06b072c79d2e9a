#pragma once

#include "sdp/byte_queue.h"
#include "sdp/framed/messages.h"
#include "sdp/framed/tcp.h"

namespace sdp::framed {

// Writes frames on the TCP connection. What the kernel has no room for waits here.
class FrameWriter {
 public:
  explicit FrameWriter(Context& context) : context_(context), queue_(context.stack.budget()) {}

  size_t queued() const { return queue_.size(); }
  // Sends what waits, and says whether all of it has gone.
  bool flush();

  // Frames as many of a program's bytes as the kernel has room for, and copies those to `log` too.
  size_t sendData(uint64_t offset, Gather& bytes, ByteQueue& log);
  // These two take everything, and may leave it waiting.
  void send(Frame::Type type, uint64_t offset = 0, std::span<const Bytes> body = {});
  void sendPlain(ByteQueue& bytes);

 private:
  void append(ByteQueue& queue, Bytes bytes);

  Context& context_;
  ByteQueue queue_;
};

}  // namespace sdp::framed
