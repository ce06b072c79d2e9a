#pragma once

#include <sys/uio.h>

#include <vector>

#include "fabric/tcp/intrusive_queue.h"
#include "fabric/tcp/kept_sends.h"

namespace sdp::tcp {

// Writes a link's frames in batches: first every control frame that is due, and then a bounded amount of
// messages, one from each sender in turn. A sender's frames are asked for only when a batch is made, so a
// peer that doesn't read makes nothing pile up but final frames.
class FrameWriter {
 public:
  class Sender {
   public:
    struct Control {
      FrameHeader header;
      Bytes body{};
    };

    virtual Control takeControl() = 0;
    virtual KeptSends& sends() = 0;

   protected:
    ~Sender() = default;
    // Forgoes whatever is not yet in a batch.
    void leaveQueues() {
      controlNode_.unlink();
      messageNode_.unlink();
    }

   private:
    friend FrameWriter;

    IntrusiveQueue<Sender>::Node controlNode_{this};
    IntrusiveQueue<Sender>::Node messageNode_{this};
  };

  void queueControl(Sender& sender) { controls_.push(sender.controlNode_); }
  void queueMessages(Sender& sender) { messages_.push(sender.messageNode_); }
  // A reject or a close, which outlives its pair.
  void queueFinalFrame(const FrameHeader& header) { finalFrames_.push_back(header); }
  size_t finalFrames() const { return finalFrames_.size(); }

  bool idle() const {
    return parts_.empty() && finalFrames_.empty() && controls_.empty() && messages_.empty();
  }
  // Writes a bounded amount, and gives an errno: 0 if it is now idle, EAGAIN if not, or the socket's own.
  int write(int socket);

 private:
  void makeBatch();
  void addControl(const Sender::Control& control);
  void addPart(Bytes bytes) { parts_.push_back({const_cast<std::byte*>(bytes.data()), bytes.size()}); }
  void dropWritten(size_t count);

  IntrusiveQueue<Sender> controls_;
  IntrusiveQueue<Sender> messages_;
  std::vector<FrameHeader> finalFrames_;

  std::vector<std::byte> batchedControls_;
  std::vector<MessageFrame> batchedMessages_;
  std::vector<iovec> parts_;  // what is left of the batch
};

}  // namespace sdp::tcp
