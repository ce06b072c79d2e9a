#pragma once

#include "sdp/framed/frame_writer.h"
#include "sdp/framed/path.h"

namespace sdp::framed {

// Sends a framed stream's bytes: on its RDMA path if it can, and otherwise on its TCP connection.
//
// Every byte has an offset, and the receiver drops repeats. So a byte is simply sent again on the other way
// if the peer's host has not acknowledged it in time. Until then it is kept: by the fabric if it took RDMA,
// and in a log if it took TCP. While the kernel lacks any such byte, a close or a death resets the
// connection, so a FIN always means that the peer has everything.
class Sender {
 public:
  Sender(Context& context, FrameWriter& frames)
      : context_(context), frames_(frames), log_(context.stack.budget()) {}

  // The path may be null. What the old one has not delivered goes to TCP.
  void setPath(Path* path);
  Path* path() const { return path_; }
  bool pathIsSilent() const { return pathIsSilent_; }
  uint64_t offset() const { return offset_; }
  uint64_t safeTo() const { return safeTo_; }

  // As send(2), but for errors, which are in the Context.
  size_t write(Gather& bytes);
  void lend(Bytes bytes) { lent_ = bytes; }
  // The second does what is due for that, and run() does it too.
  void end();
  void sendEnd();
  bool ended() const { return ended_; }
  // Whether a write that had to wait can go on, or must go on waiting, whatever the kernel says.
  bool writable() const;
  bool hasRoom() const { return !waiting_ && !ended_ && path_ != nullptr && path_->connection().room() > 0; }
  bool withholding() const { return waiting_ && !mayOverflow(1); }

  bool isMidWrite() const { return waiting_; }

  // Copies to TCP all that the path has not delivered.
  void spill();
  // Whether the kernel lacks bytes that the peer may lack too.
  bool atRisk();
  // Whether the peer has everything, or else TCP is the only way left and the kernel has it.
  bool settled();
  // Whether TCP has stopped taking bytes away, so that only the path may be able to.
  bool tcpStalled() const { return !log_.empty() && tcpQuietTicks_ >= kTicksUntilStalled; }

  Time run(Time now);
  bool wantsRun() const { return tickAt_ == kNever && active_; }

 private:
  static constexpr uint32_t kTicksUntilStalled = 5;
  static constexpr size_t kOverflowAllowance = 256 << 10;

  bool mayOverflow(size_t size) const;
  size_t divert(Gather& bytes);
  std::optional<Bytes> lentPart(const Gather& bytes) const;
  size_t overflow(Gather& bytes);
  void trimLog();
  bool catchUp();
  void tick();

  Context& context_;
  FrameWriter& frames_;
  Path* path_ = nullptr;
  ByteQueue log_;          // the bytes from safeTo_ up to tcpTo_
  uint64_t offset_ = 0;    // of the next byte that the program writes
  uint64_t safeTo_ = 0;    // the peer's host has all before this
  uint64_t tcpTo_ = 0;     // after the last byte that was given to TCP
  uint64_t progress_ = 0;  // safeTo_ at the last tick
  Bytes lent_;
  const std::byte* advertised_ = nullptr;
  size_t allowance_ = kOverflowAllowance;
  Time tickAt_ = kNever;
  Time keptAliveAt_{};
  uint32_t quietTicks_ = 0;  // in a row, with something to wait for and no progress
  uint32_t tcpQuietTicks_ = 0;
  uint32_t calmTicks_ = 0;  // in a row, in which the writer has neither waited nor overflowed
  bool sentBatch_ = false;
  bool active_ = false;   // it has written since the last tick
  bool waited_ = false;   // and has been made to wait
  bool waiting_ = false;  // the last write was short
  bool ended_ = false;
  bool endSent_ = false;  // these two on this path
  bool disConnSent_ = false;
  bool endConfirmed_ = false;
  bool pathIsSilent_ = false;
};

}  // namespace sdp::framed
