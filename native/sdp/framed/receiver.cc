#include "sdp/framed/receiver.h"

namespace sdp::framed {

int64_t Receiver::readOrdered(MutableBytes out) {
  size_t done = held_.take(out);
  if (mode() == Mode::kFramed) done += readFramed(out.subspan(done), done == 0);
  if (done > 0 || out.empty()) return static_cast<int64_t>(done);
  if (mode() == Mode::kPlain) return orError(context_.tcp.receive(out));
  if (!pathHasNext() && atEnd()) return 0;
  if (frames_.state() != FrameReader::State::kFailed || !polledAfterEnd_) return -EAGAIN;
  return orError(-ECONNRESET);
}

size_t Receiver::readFramed(MutableBytes out, bool askKernel) {
  size_t done = 0;
  for (size_t count = 1; count > 0 && done < out.size(); offset_ += count, done += count) {
    count = 0;
    for (Path& path : paths_) {
      if (count == 0 && path.trusted) count = path.read(offset_, out.subspan(done));
    }
    if (count > 0) {
      askKernel = false;
      continue;
    }
    // While the bytes come by RDMA, a read makes no system call. The kernel says when TCP has more.
    if (!askKernel && !frames_.nextOffset()) break;
    frames_.advance(offset_);
    if (frames_.nextOffset() == offset_) count = frames_.readData(out.subspan(done));
    askKernel = true;
  }
  return done;
}

bool Receiver::pathHasNext() {
  for (const Path& path : paths_) {
    if (path.trusted && path.endsAt) endsAt_ = path.endsAt;
  }
  return std::ranges::any_of(paths_, [&](Path& path) { return path.trusted && path.has(offset_); });
}

bool Receiver::readable() {
  if (!held_.empty()) return true;
  if (mode() != Mode::kFramed) return context_.error != 0;
  return pathHasNext() || atEnd() || frames_.state() == FrameReader::State::kFailed;
}

bool Receiver::hasUnread() {
  if (!held_.empty()) return true;
  return mode() == Mode::kFramed ? pathHasNext() || frames_.nextOffset() >= offset_
                                 : context_.tcp.unread() > 0;
}

bool Receiver::hasGap() {
  if (mode() != Mode::kFramed) return false;
  const bool missesEnd = frames_.state() == FrameReader::State::kEnded && endsAt_ > offset_;
  return (missesEnd || frames_.nextOffset() > offset_) && !pathHasNext();
}

size_t Receiver::diverted() const {
  size_t count = held_.size();
  for (const Path& path : paths_) count += path.trusted ? path.connection().unread() : 0;
  return count;
}

void Receiver::pump() {
  if (mode() != Mode::kFramed) return;
  pathHasNext();  // drops repeats, which would otherwise keep their buffers
  frames_.advance(offset_);
}

bool Receiver::holdPlain(size_t most) {
  Scratch chunk;
  const MutableBytes room = std::span(chunk).first(std::min(most, chunk.size()));
  const int64_t count = room.empty() ? 0 : context_.onResult(context_.tcp.receive(room));
  if (count > 0 && !held_.append(std::span(chunk).first(count), UINT64_MAX)) context_.onResult(-ENOMEM);
  return count > 0;
}

bool Receiver::holdUntilMark() {
  // A peer that lies can keep moving its mark ahead.
  while (!context_.tcp.atMark()) {
    if (held_.size() >= kMostHeld || !holdPlain(context_.tcp.unread())) return false;
  }
  return true;
}

size_t Receiver::hold(size_t most) {
  const size_t before = held_.size();
  Scratch chunk;
  while (mode() == Mode::kFramed && held_.size() < most) {
    const size_t count = readFramed(chunk, true);
    if (count == 0) break;
    if (!held_.append(std::span(chunk).first(count), UINT64_MAX)) frames_.fail(ENOMEM);
  }
  return held_.size() - std::min(before, held_.size());
}

}  // namespace sdp::framed
