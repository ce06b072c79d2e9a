#include "fabric/tcp/frame_writer.h"

#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace sdp::tcp {

int FrameWriter::write(int socket) {
  constexpr int kWritesPerTurn = 8;
  for (int i = 0; i < kWritesPerTurn && !idle(); i++) {
    if (parts_.empty()) makeBatch();
    msghdr message{};
    message.msg_iov = parts_.data();
    message.msg_iovlen = static_cast<int>(parts_.size());
    const ssize_t written = sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (written < 0) return errno;
    dropWritten(written);
    if (!parts_.empty()) break;
  }
  return idle() ? 0 : EAGAIN;
}

void FrameWriter::makeBatch() {
  constexpr size_t kBatchBytes = 256 << 10;
  constexpr size_t kBatchMessages = 256;
  for (const FrameHeader& header : std::exchange(finalFrames_, {})) addControl({header});
  while (Sender* sender = controls_.pop()) addControl(sender->takeControl());
  if (!batchedControls_.empty()) addPart(batchedControls_);

  for (size_t bytes = 0; bytes < kBatchBytes && parts_.size() < kBatchMessages && !messages_.empty();) {
    Sender& sender = *messages_.pop();
    const Bytes frame = batchedMessages_.emplace_back(sender.sends().takeUnwritten()).whole();
    addPart(frame);
    bytes += frame.size();
    if (sender.sends().hasUnwritten()) queueMessages(sender);
  }
}

void FrameWriter::addControl(const Sender::Control& control) {
  const FrameHeader::Encoded header = control.header.encode();
  batchedControls_.insert(batchedControls_.end(), header.begin(), header.end());
  batchedControls_.insert(batchedControls_.end(), control.body.begin(), control.body.end());
}

void FrameWriter::dropWritten(size_t count) {
  auto part = parts_.begin();
  for (; part != parts_.end() && count >= part->iov_len; ++part) count -= part->iov_len;
  if (count > 0) *part = {static_cast<std::byte*>(part->iov_base) + count, part->iov_len - count};
  parts_.erase(parts_.begin(), part);
  if (!parts_.empty()) return;
  batchedControls_.clear();
  batchedMessages_.clear();
}

}  // namespace sdp::tcp
