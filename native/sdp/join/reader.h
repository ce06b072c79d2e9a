#pragma once

#include "sdp/byte_queue.h"
#include "sdp/join/paths.h"

namespace sdp::join {

// Puts the bytes of a stream's two paths back in the order in which they were written.
//
// The writer alternates between runs on the kernel's connection and runs on SDP. It begins an SDP run only
// once the previous one has been read, so the unread bytes are always, in order:
//   the kernel's up to Position::runStart, all that SDP has, and the rest of the kernel's.
class Reader {
 public:
  Reader(Paths& paths, Budget& budget) : paths_(paths), budget_(budget), held_(budget) {}

  // As recv(2). A short count means that nothing more has arrived, on either path.
  int64_t read(MutableBytes out);
  // Whether read() has something to say although the kernel's connection may not be readable.
  bool readable() const;
  // Whether the peer has ended, and all that is left of its bytes has arrived, on SDP or in the kernel.
  bool hasAllUpToEnd() const;
  void putBack(Bytes bytes);
  // Unread bytes that the kernel doesn't have.
  size_t diverted() const { return held_.size() + paths_.connection.unread(); }
  // Whether the kernel's connection holds exactly what is left to read.
  bool allInKernel() const { return diverted() == 0 && duplicates_ == 0 && !broken_; }
  bool broken() const { return broken_; }
  // It holds nothing back, and has nothing to skip.
  bool readsOnlySdp() const { return !broken_ && held_.empty() && duplicates_ == 0; }
  // Some bytes are lost, so none that follow them may be read.
  void fail(int error);

  // For leaving, once the peer has stopped after `kernelSent` bytes. If any unread byte is outside the
  // kernel, this gathers all the unread bytes. False while some are still on their way.
  [[nodiscard]] bool collect(uint64_t kernelSent);
  // None if there was no room for them all. They then stay with this end.
  size_t copyCollected(size_t offset, MutableBytes out) const {
    return hasGivenUp_ ? 0 : held_.copy(offset, out);
  }
  // The first `count` of those will come again through the kernel.
  void onResent(uint64_t count);
  // The peer went without saying how many it had resent, so any number of them may come.
  void onResendUnknown() { duplicates_ = hasGivenUp_ ? 0 : held_.size(); }

 private:
  // Whether the peer has ended, and all that is left of its bytes is on SDP.
  bool atAnnouncedEnd() const;
  int64_t readHeld(MutableBytes out);
  int64_t readPaths(MutableBytes out, bool mayEnd);
  bool isAtStrayBytes() const;
  int64_t readRun(MutableBytes out);
  int64_t readBefore(uint64_t offset, MutableBytes out);
  void publish();

  Paths& paths_;
  const Budget& budget_;
  ByteQueue held_;
  uint64_t heldAt_ = 0;      // the kernel bytes that come before those
  uint64_t duplicates_ = 0;  // kernel bytes that repeat them
  uint64_t sdpRead_ = 0;
  uint32_t nudgeRequests_ = 0;
  bool broken_ = false;
  bool hasGivenUp_ = false;  // on collecting
};

}  // namespace sdp::join
