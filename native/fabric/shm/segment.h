#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace sdp::shm {

// A mapping of kSegmentSize bytes of a link's file, which survives SIGBUS.
//
// The kernel raises that signal when it can't back a page of a memfd, as under strict overcommit accounting.
// Backing pages in advance is not enough, since the peer can punch holes at any moment. So a handler maps
// scratch memory over the segment, and sets a flag. Every other SIGBUS goes to the previous handler.
// A thread that touches a segment must not block SIGBUS.
class Segment {
 public:
  // Segments that are read get scratch memory of their own, so they never show what was sent on another link.
  enum class Use : uint8_t { kReceiving, kOther };

  // Null, with errno set, if it fails. `faulted` must outlive the segment.
  static std::unique_ptr<Segment> map(int file, uint64_t offset, Use use, std::atomic<bool>& faulted);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  std::byte* data() const { return data_; }

  struct Record;

 private:
  Segment(std::byte* data, Record& record) : data_(data), record_(record) {}

  std::byte* data_;
  Record& record_;
};

}  // namespace sdp::shm
