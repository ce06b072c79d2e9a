#include "hooks/transfer.h"

#include <climits>

#include "hooks/fan_out.h"
#include "hooks/wait.h"

namespace sdp::hooks {
namespace {

constexpr size_t kLongestStep = 256 << 10;
constexpr Time kLongestMemoryWait = std::chrono::milliseconds(1);

size_t sizeOf(const Transfer& transfer) { return Gather(transfer.pieces).size(); }

// One call's way to its end. A blocking one may take many steps, and its socket may join or leave meanwhile.
class Progress {
 public:
  Progress(int fd, const Transfer& transfer) : fd_(fd), transfer_(transfer), size_(sizeOf(transfer)) {}

  std::optional<int64_t> run() {
    for (;;) {
      Slot* slot = slotOf(fd_);
      if (slot != nullptr && done_ > 0) joinIfDue(fd_, *slot);
      const bool isTracked = slot != nullptr && slot->kind == Slot::Kind::kTracked;
      if (!isTracked && done_ == 0 && (slot == nullptr || !isLong(transfer_))) return std::nullopt;
      const std::optional<int64_t> last = isTracked ? stepOnStream(*slot) : stepInKernel(slot);
      if (aheadBy_ > 0) waitForReaders(std::exchange(aheadBy_, 0));
      if (last) return done_ > 0 ? static_cast<int64_t>(done_) : *last;
    }
  }

 private:
  bool has(int flag) const { return (transfer_.flags & flag) != 0; }
  bool wantsAll() const { return transfer_.writes || has(MSG_WAITALL); }

  // Each step gives the result that ends the call, or nothing if that goes on.
  std::optional<int64_t> stepOnStream(Slot& slot) {
    size_t peeked = 0;
    {
      Access socket(&slot);
      if (!socket || (transfer_.writes && waitsForMemory(slot, socket))) return std::nullopt;
      Gather rest(transfer_.pieces);
      rest.skip(done_);
      const int64_t count =
          transfer_.writes ? socket->write(rest) : socket->read(transfer_.pieces, done_, has(MSG_PEEK));
      if (transfer_.writes && std::cmp_greater_equal(count, kLargeWrite)) {
        onLargeWrite(fd_, count);
        aheadBy_ = areReadersBehind() ? count : 0;
      }
      // The kernel keeps an error for the next call if this one has bytes to report.
      if (count < 0 && count != -EAGAIN && done_ > 0) socket->stream().keepError(static_cast<int>(-count));
      if (count == 0 || (count < 0 && count != -EAGAIN)) return count;
      if (count > 0) (has(MSG_PEEK) ? peeked : done_) += count;
      if (count > 0 && (done_ + peeked == size_ || !wantsAll())) return count;
      if (!deadline_ && !has(MSG_DONTWAIT)) deadline_ = socket->blocksUntil(transfer_.writes);
      if (!deadline_) return count;
    }
    // Bytes that have been peeked at stay readable, so only the kernel can wait for more.
    if (peeked > 0) return leaveAnyway(fd_), std::nullopt;
    pollfd awaited{fd_, static_cast<short>(transfer_.writes ? POLLOUT : POLLIN), 0};
    bool restarts = false;
    const int result = waitFor({&awaited, 1}, {.deadline = *deadline_, .mayBePartial = true}, &restarts);
    if (result == -EINTR && restarts && *deadline_ == kNever && done_ == 0) return std::nullopt;
    if (result < 0) return result;
    return result == 0 && engine::steadyNow() >= *deadline_ ? std::optional<int64_t>(-EAGAIN) : std::nullopt;
  }

  // A burst that found no shared memory would overflow, and stay on TCP for as long as its reader is behind.
  // The peer's background thread maps more in less time than TCP would take to copy it.
  bool waitsForMemory(const Slot& slot, Access& socket) {
    join::Diversion* joined = size_ - done_ > kSmallPayload ? socket->stream().joined() : nullptr;
    if (joined == nullptr || std::exchange(hasAskedForMemory_, true) || !joined->requestMemory(size_ - done_))
      return false;
    const auto isAnswered = [&] {
      const join::Diversion* now = slot.socket != nullptr ? slot.socket->stream().joined() : nullptr;
      return now == nullptr || !now->awaitsMemory();
    };
    socket.lock().waitUntil(isAnswered, kLongestMemoryWait);
    return true;
  }

  std::optional<int64_t> stepInKernel(Slot* slot) {
    std::optional<LibcCall> call;
    if (slot != nullptr && !call.emplace(*slot)) return std::nullopt;
    Gather rest(transfer_.pieces);
    rest.skip(done_);
    const iovec& first = rest.pieces().front();
    iovec piece{static_cast<std::byte*>(first.iov_base) + rest.offset(), first.iov_len - rest.offset()};
    if (slot != nullptr) piece.iov_len = std::min(piece.iov_len, kLongestStep);
    msghdr message{};
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    const int more = done_ + piece.iov_len < size_ && piece.iov_len < kLongestStep ? MSG_MORE : 0;
    const ssize_t count = transfer_.writes
                              ? next.sendmsg(fd_, &message, transfer_.flags | MSG_NOSIGNAL | more)
                              : next.recvmsg(fd_, &message, transfer_.flags);
    const int64_t result = fromLibc(slot != nullptr ? countCall(*slot, transfer_, count) : count);
    done_ += std::max<int64_t>(result, 0);
    return done_ < size_ && result == static_cast<int64_t>(piece.iov_len) ? std::nullopt
                                                                          : std::optional(result);
  }

  int fd_;
  const Transfer& transfer_;
  size_t size_;
  size_t done_ = 0;
  size_t aheadBy_ = 0;  // the latest step's bytes, if that has left the readers far behind
  std::optional<Time> deadline_;
  bool hasAskedForMemory_ = false;
};

}  // namespace

bool isLong(const Transfer& transfer) {
  const bool wantsAll = transfer.writes || (transfer.flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
  return wantsAll && transfer.pieces.size() == 1 && transfer.pieces[0].iov_len > 4 * kLongestStep;
}

[[gnu::hot]] std::optional<int64_t> transferThroughHooks(int fd, const Transfer& transfer) {
  // A peek can't go on from one piece to the next. The kernel refuses a sum that overflows.
  const bool isOdd = !transfer.writes && (((transfer.flags & MSG_PEEK) != 0 && transfer.pieces.size() > 1) ||
                                          sizeOf(transfer) == 0);
  if (isOdd || std::ranges::any_of(transfer.pieces, [](const iovec& piece) {
        return piece.iov_len > SSIZE_MAX / IOV_MAX || (piece.iov_base == nullptr && piece.iov_len > 0);
      })) {
    return leave(fd) ? std::nullopt : std::optional<int64_t>(-errno);
  }
  const int error = errno;
  const std::optional<int64_t> result = Progress(fd, transfer).run();
  // With the lock released, since the handler may write.
  if (result == -EPIPE && transfer.writes && (transfer.flags & MSG_NOSIGNAL) == 0) raise(SIGPIPE);
  errno = error;
  return result;
}

}  // namespace sdp::hooks
