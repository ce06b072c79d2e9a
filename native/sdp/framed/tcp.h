#pragma once

#include <optional>
#include <utility>

#include "sdp/join/kernel_socket.h"
#include "sdp/stack.h"

namespace sdp::framed {

// What a stream between hosts needs of its TCP connection, beyond reading and writing.
class TcpSocket : public join::KernelSocket {
 public:
  // An urgent byte travels beside the stream, and marks a place in it. Reads stop at that place and then skip
  // the byte, unless another urgent byte arrives before they have reached it.
  virtual int64_t sendUrgent(std::byte byte) = 0;
  // Once the connection has been reset this gives nothing, although the mark stays.
  virtual std::optional<std::byte> peekUrgent() = 0;
  virtual void dropUrgent() = 0;
  virtual bool atMark() = 0;

  // Whether the connection is over: it has been reset, or both FINs have been acknowledged.
  virtual bool isOver() = 0;
  // The bytes that the peer's host has yet to acknowledge.
  virtual size_t unacknowledged() = 0;
  // How much one send() can be expected to take whole.
  virtual size_t sendRoom() = 0;
  // How many unread bytes the kernel would hold.
  virtual size_t receiveRoom() = 0;
  // The most that it would take at once, when it holds nothing and makeRoomToSend() has been called.
  virtual size_t mostSendRoom() = 0;
  // Whether the program has asked for a reset at the close.
  virtual bool programResets() const = 0;

 protected:
  ~TcpSocket() = default;
};

// What the parts of a FramedStream share.
struct Context {
  // The kernel reports an error once, to whoever asks first. It waits here for the program's next call.
  int64_t onResult(int64_t result) {
    if (result >= 0 || result == -EAGAIN || std::exchange(failed, true) || result == -EPIPE) return result;
    error = static_cast<int>(-result);
    wasReset = true;
    return result;
  }
  int takeError() { return std::exchange(error, 0); }
  // Whether the process's death, or a close, resets the connection. Either reason is enough.
  void setResetOnClose(bool on) { tcp.setResetOnClose((resetsOnClose = on) || resetsForUnread); }
  void setResetsForUnread(bool on) {
    if (std::exchange(resetsForUnread, on) != on) setResetOnClose(resetsOnClose);
  }

  TcpSocket& tcp;
  Stack& stack;
  int error = 0;
  bool failed = false;    // nothing more can be sent
  bool wasReset = false;  // and that was not after the peer's FIN
  bool resetsOnClose = false;
  bool resetsForUnread = false;
};

}  // namespace sdp::framed
