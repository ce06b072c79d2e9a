#pragma once

#include <list>

#include "sdp/framed/frame_reader.h"
#include "sdp/framed/path.h"

namespace sdp::framed {

// Puts a stream's bytes in order by their offsets, from its RDMA paths and its TCP connection.
class Receiver {
 public:
  enum class Mode : uint8_t {
    kPlain,     // the TCP connection has the stream's bytes and nothing else
    kWatching,  // the same, but a mark may come, and no read may pass it unnoticed
    kFramed,
  };
  // Only a peer that lies sends so much ahead of its mark or its Stop.
  static constexpr size_t kMostHeld = 128 << 20;

  Receiver(Context& context, std::list<Path>& paths, FrameReader::Handler& handler)
      : context_(context), paths_(paths), frames_(context, handler), held_(context.stack.budget()) {}

  Mode mode() const { return frames_.state() == FrameReader::State::kPlain ? Mode::kPlain : mode_; }
  void setMode(Mode mode) { mode_ = mode; }
  const FrameReader& frames() const { return frames_; }

  // As recv(2). While it is watching, `markArrived` is asked before each step, and a yes ends the read.
  template <typename MarkArrived>
  int64_t read(MutableBytes out, MarkArrived markArrived) {
    if (mode() != Mode::kWatching || !held_.empty()) return readOrdered(out);
    // The count stops at a mark, so a mark that arrives later can't be among these bytes. At a mark that is
    // of no interest it is 0, though bytes may follow.
    const size_t waiting = context_.tcp.unread();
    const int64_t next = waiting > 0 ? static_cast<int64_t>(waiting) : context_.onResult(context_.tcp.peek());
    if (markArrived()) return -EAGAIN;
    return next > 0 ? context_.tcp.receive(out.first(std::min<size_t>(out.size(), next))) : orError(next);
  }
  // Whether read() has something to say, whatever the kernel says.
  bool readable();
  bool pathHasNext();
  // Whether the peer's program has sent anything that this end's has yet to read.
  bool hasUnread();
  size_t diverted() const;
  // Whether TCP has bytes that nothing on a path has come ahead of, though something should have.
  bool hasGap();
  bool atEnd() const {
    return endsAt_ ? offset_ >= *endsAt_ : polledAfterEnd_ && frames_.state() == FrameReader::State::kEnded;
  }
  bool peerEnded() const { return endsAt_ || frames_.state() == FrameReader::State::kEnded; }
  bool endWasAnnounced() const { return endsAt_.has_value(); }
  // Bytes are missing for good.
  void fail(int error) { frames_.fail(error); }
  // A FIN or a reset can overtake the adapter's news of bytes that it has acknowledged. So neither counts
  // until the fabric has been polled dry, and this has been called.
  void onPolledAfterEnd() { polledAfterEnd_ = true; }

  // Moves up to `most` plain bytes to held(), and says whether there were any.
  bool holdPlain(size_t most);
  // Moves the plain bytes ahead of a mark to held(). Says whether the mark has been reached.
  bool holdUntilMark();
  // Takes in the frames that don't have to wait for the program.
  void pump();
  // Moves all that can be read to held(), up to `most` there. Returns how much it moved.
  size_t hold(size_t most);
  ByteQueue& held() { return held_; }
  // Of the first byte that is neither read nor held.
  uint64_t offset() const { return offset_; }

 private:
  // After another call has taken the kernel's error, a reset looks like an end.
  int64_t orError(int64_t result) {
    return result <= 0 && context_.error != 0 ? -context_.takeError() : result;
  }
  int64_t readOrdered(MutableBytes out);
  size_t readFramed(MutableBytes out, bool askKernel);

  Context& context_;
  std::list<Path>& paths_;
  FrameReader frames_;
  ByteQueue held_;
  uint64_t offset_ = 0;
  std::optional<uint64_t> endsAt_;
  Mode mode_ = Mode::kPlain;
  bool polledAfterEnd_ = false;
};

}  // namespace sdp::framed
