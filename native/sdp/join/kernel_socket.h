#pragma once

#include "sdp/gather.h"

namespace sdp::join {

// A stream's own TCP or Unix connection. No call blocks, and a negative result is an errno.
class KernelSocket {
 public:
  // Bytes since the connection was made, by whichever process.
  virtual uint64_t sent() const = 0;
  virtual uint64_t received() const = 0;
  // Adds to sent() what others have written to the connection, and says whether there was any.
  virtual bool countOthersWrites() = 0;

  virtual int64_t send(const Gather& bytes) = 0;
  // 0 is the end of the stream. Like the kernel, both report a reset once.
  virtual int64_t receive(MutableBytes out) = 0;
  // As receive() of one byte, which it leaves there.
  virtual int64_t peek() = 0;
  virtual size_t unread() = 0;
  // Sends the FIN.
  virtual int shutDown() = 0;
  virtual bool isShutDown() const = 0;

  // While this is on, the connection is reset when its last holder closes it or dies.
  virtual void setResetOnClose(bool on) = 0;
  // Enlarge the kernel's buffers by that much, as far as it allows.
  virtual void makeRoomToReceive(size_t size) = 0;
  virtual void makeRoomToSend(size_t size) = 0;

 protected:
  ~KernelSocket() = default;
};

}  // namespace sdp::join
