#include "hooks/tracked_socket.h"

#include <fcntl.h>

#include "fabric/os/socket_option.h"
#include "fabric/os/table_growth.h"
#include "hooks/access.h"
#include "hooks/candidates.h"
#include "hooks/exit.h"
#include "hooks/host.h"
#include "hooks/read_buffers.h"
#include "hooks/wait.h"

namespace sdp::hooks {

using sockets::Stream;

constexpr Time kMoment = std::chrono::microseconds(10);

TrackedSocket::TrackedSocket(sockets::Process& process, int fd, Slot& slot)
    : process_(process),
      slot_(slot),
      stream_(process.engine().stack().create<Stream>(process, fd, slot.tracking.profile,
                                                      static_cast<Stream::Owner&>(*this))),
      loopEntry_{.fd = fd} {}

bool TrackedSocket::take(Slot& slot) {
  Slot::Kind seen = Slot::Kind::kCandidate;
  if (!slot.kind.compare_exchange_strong(seen, Slot::Kind::kTracked)) return false;
  if (slot.callers == 0) return true;
  slot.kind = Slot::Kind::kCandidate;
  return false;
}

TrackedSocket& TrackedSocket::create(sockets::Process& process, int fd, Slot& slot) {
  growDescriptorTableAhead(fd);
  return *(slot.socket = new TrackedSocket(process, fd, slot));
}

Failure TrackedSocket::attach() {
  EventLoop* loop = slot_.tracking.loop.get();
  if (loop == nullptr) return {};
  if (Failure failure = loop->attach(process_)) return failure;
  loop_ = loop;
  loop_->add();
  return {};
}

void TrackedSocket::onBegun() {
  watchForExit();
  serveChildren(process_);
  if (slot_.reason == Cause::kNotBusy) slot_.reason = Cause::kTimeout;
  for (Slot::Registration& each : slot_.registrations) {
    if (const int epoll = each.epoll.exchange(-1); epoll >= 0) EpollSet::adopt(epoll, *this, each.event());
  }
}

void TrackedSocket::onRefused(const Failure& why) {
  slot_.reason = why.cause;
  mayJoinLater_ = mayJoinLater(why);
  stream_.finish();
}

Stream::Start track(int fd, Tracking tracking, const std::function<Stream::Start(Stream&)>& begin) {
  // Either it is the same socket again, or an earlier one was closed past the hooks.
  const Slot* earlier = slotOf(fd);
  if (earlier != nullptr && earlier->isConnection() && earlier->inode == inodeOf(fd))
    return {{Cause::kPassedOn, EALREADY}};
  Stream::Start start{{Cause::kDescriptors, EMFILE}};
  Slot* slot = table.find(fd, Slot::Kind::kUnconnected);
  if (slot == nullptr) slot = renew(fd);
  const OwnCalls own;
  sockets::Process* process = slot != nullptr ? sockets::Process::open(start.failure) : nullptr;
  if (process == nullptr) return start;
  const sockets::Lock lock(process->engine());
  slot->tracking = std::move(tracking);
  slot->inode = inodeOf(fd);
  makeCandidate(*slot);
  slot->kind = Slot::Kind::kTracked;
  TrackedSocket& socket = TrackedSocket::create(*process, fd, *slot);
  start.failure = socket.attach();
  if (!start.failure) start = begin(socket.stream());
  if (start.failure || start.outcome == sockets::Outcome::kKeyFetch) {
    // lib/ follows only a socket that may yet find room, or whose client may yet make an offer.
    const Cause cause = start.failure.cause;
    const bool isFollowed =
        (slot->tracking.label.accepted && cause == Cause::kClientUsedTcp) || isShortage(cause);
    socket.onRefused(isFollowed || !slot->tracking.loop ? start.failure : Failure{});
    if (isFollowed) start.outcome = sockets::Outcome::kLater;
  } else {
    socket.onBegun();
  }
  return start;
}

[[gnu::hot]] join::Diversion::Steady TrackedSocket::steady(bool asksForRoom) {
  join::Diversion* joined = stream_.hasKeptError() ? nullptr : stream_.joined();
  return joined != nullptr ? joined->steady(asksForRoom) : join::Diversion::Steady{};
}

// Most programs try a read right after a write or a read, and only then wait. That try need not ask the
// kernel: no program can have learnt of its peer's death in so short a time.
bool TrackedSocket::isCertainlyEmpty() {
  const Time movedAt = std::exchange(movedAt_, {});
  if (movedAt == Time::zero() || kernelHasNews_ || stream_.divertedUnread() > 0 || !steady(false).isSteady ||
      engine::steadyNow() - movedAt >= kMoment)
    return false;
  stream_.joined()->holdsBytes();  // takes in what has come
  const join::Diversion::Steady now = steady(false);
  return now.isSteady && !now.isReadable;
}

[[gnu::hot]] uint32_t TrackedSocket::confirm(uint32_t kernelEvents) {
  kernelHasNews_ = kernelHasNews_ || (kernelEvents & ~(POLLOUT | POLLWRNORM)) != 0;
  return stream_.confirm(kernelEvents);
}

[[gnu::hot]] int64_t TrackedSocket::read(std::span<const iovec> pieces, size_t skipped, bool peeks) {
  if (isCertainlyEmpty()) return -EAGAIN;
  int64_t total = 0;
  for (const iovec& piece : pieces) {
    const size_t before = std::min(skipped, piece.iov_len);
    skipped -= before;
    if (piece.iov_len == before) continue;
    if (total > 0 && stream_.divertedUnread() == 0 && stream_.unread() == 0) break;
    const MutableBytes out =
        MutableBytes(static_cast<std::byte*>(piece.iov_base), piece.iov_len).subspan(before);
    const int64_t count = peeks ? stream_.peek(out) : stream_.read(out);
    if (count == -EAGAIN && stream_.readiness().read == join::Diversion::Ready::kNo) stalls_++;
    if (count >= 0 || total == 0) total += count;
    if (count < std::ssize(out)) break;
  }
  if (total > 0 && !peeks) count(slot_.received, total);
  static constinit ReadBuffers nodesBuffers;
  if (total > 0 && loop_ != nullptr)
    nodesBuffers.onRead(total, process_.engine().stack().budget().memoryLimit);
  if (total == -EAGAIN) kernelHasNews_ = false;
  // The next bytes may lie on the other path.
  onReadinessChanged();
  return total;
}

[[gnu::hot]] int64_t TrackedSocket::write(Gather& bytes) {
  if (stream_.joined() != nullptr) {
    if (EventLoop* loop = EventLoop::ofThread()) loop->onWrite();
    Sleeper::expectAnswer();
  }
  const auto size = static_cast<int64_t>(bytes.size());
  const int64_t written = stream_.write(bytes);
  if (written > 0) count(slot_.sent, written);
  if (written != size) stalls_++;
  if (written != size || loopEntry_.masked != 0) onReadinessChanged();
  return written;
}

// Only the holder of the lock changes a tracked socket's counts, so they need no locked instruction.
[[gnu::hot]] void TrackedSocket::count(std::atomic<uint64_t>& total, int64_t bytes) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  total.store(total.load(kRelaxed) + bytes, kRelaxed);
  slot_.calls.store(slot_.calls.load(kRelaxed) + 1, kRelaxed);
  // libuv makes no read in vain.
  if (loop_ == nullptr) movedAt_ = engine::steadyNow();
}

// nginx reads as much as this says, and then waits for an edge. Between hosts there may be more.
size_t TrackedSocket::unread() {
  if (stream_.isOnRdma()) stalls_++;
  const size_t count = stream_.unread();
  onReadinessChanged();
  return count;
}

std::optional<Time> TrackedSocket::blocksUntil(bool writes) {
  if (loop_ != nullptr) return std::nullopt;
  const int fd = descriptor();
  if (!blocking_) {
    blocking_ = {(fcntl(fd, F_GETFL) & O_NONBLOCK) == 0, getOption<timeval>(fd, SOL_SOCKET, SO_RCVTIMEO),
                 getOption<timeval>(fd, SOL_SOCKET, SO_SNDTIMEO)};
  }
  if (!blocking_->blocks) return std::nullopt;
  const timeval timeout = writes ? blocking_->writeTimeout : blocking_->readTimeout;
  const timespec span{timeout.tv_sec, timeout.tv_usec * 1000};
  return deadlineAfter(span.tv_sec == 0 && span.tv_nsec == 0 ? nullptr : &span);
}

void TrackedSocket::leave(Stream::Sharing sharing) {
  isLeavingForGood_ = true;
  // Only Node tells the next holder who has sent it the socket.
  stream_.leave(loop_ != nullptr ? sharing : Stream::Sharing::kOther);
}

void TrackedSocket::close() {
  isClosing_ = true;
  // The stream has not left, so a child that was waiting for that must get no answer.
  children_.clear();
  loopEntry_.masked = 0;
  stream_.close();
}

[[gnu::hot]] Pollable::Events TrackedSocket::events(uint32_t wanted) {
  using Ready = join::Diversion::Ready;
  constexpr uint32_t kInput = POLLIN | POLLRDNORM;
  constexpr uint32_t kOutput = POLLOUT | POLLWRNORM;
  if (const auto [isSteady, isReadable, hasRoom] = steady((wanted & kOutput) != 0); isSteady)
    return {.ready = (isReadable ? kInput : 0) | (hasRoom ? kOutput : 0), .knowsInput = !kernelHasNews_};
  const Stream::Readiness readiness = stream_.readiness();
  const join::Diversion::Condition condition = stream_.condition();
  Events events;
  if (readiness.read == Ready::kYes) events.ready |= kInput;
  if (readiness.write == Ready::kYes || condition.hasRoom) events.ready |= kOutput;
  if (condition.peerEnded) events.ready |= kInput | POLLRDHUP | (condition.ended ? POLLHUP | kOutput : 0);
  if (condition.hasError) events.ready |= kInput | kOutput | POLLRDHUP | POLLHUP | POLLERR;
  if (readiness.read == Ready::kNo) events.withheld |= kInput | POLLRDHUP;
  if (readiness.write == Ready::kNo) events.withheld |= kOutput;
  // The proof's urgent bytes are not the program's.
  if (readiness.hidesHangUp) events.withheld |= POLLPRI;
  events.ready &= ~events.withheld;
  return events;
}

[[gnu::hot]] void TrackedSocket::onReadinessChanged() {
  if (loop_ != nullptr) loop_->review(*this);
  for (EpollSet::Member* member : memberships_) member->set->review(*member);
  wakeWatchers();
}

void TrackedSocket::onEvent(sockets::Event event, join::Transport transport, const Failure& why) {
  if (event == sockets::Event::kJoined && loop_ != nullptr) loop_->onJoined(loopEntry_);
  if (event == sockets::Event::kJoined) slot_.hasJoined = true;
  if (event == sockets::Event::kJoined || why) slot_.reason = why.cause;
  if (event != sockets::Event::kNotAwaited) slot_.transport = transport;
  if (event == sockets::Event::kLeft && why.cause != Cause::kPassedOn) {
    slot_.hasJoined = false;
    hasDrained_ = true;
  }
  if (why) mayJoinLater_ = !slot_.hasJoined && stream_.direct() == nullptr && mayJoinLater(why);
  stalls_++;
  if (const auto& observer = slot_.tracking.observer)
    observer->onEvent(slot_.tracking.label, event, transport, why);
}

bool TrackedSocket::substitute(const Descriptor& substitute) {
  for (EpollSet::Member* member : memberships_) member->set->takeOutOfKernel(*member);
  if (isLeavingForGood_) giveSubstituteToChildren(descriptor(), slot_, substitute);
  const auto replace = [&] { substituted_ = replaceDescriptor(descriptor(), substitute); };
  loop_ != nullptr ? loop_->whileReplacing(loopEntry_, replace) : replace();
  return substituted_;
}

void TrackedSocket::onLeft() {
  for (const Descriptor& reply : std::exchange(children_, {}))
    answerChild(reply, substituted_ ? descriptor() : -1);
  process_.engine().notifyWaiters();
}

void TrackedSocket::onFinished() {
  // Outside Node, only the hooks can go on counting for `sdp-net stat`.
  const bool staysCandidate = (mayJoinLater_ || !slot_.tracking.loop) && !isClosing_ && !isLeavingForGood_;
  if (hasDrained_) {
    slot_.diverted = {trafficOf(slot_), slot_.sent - stream_.sentOnTcp(),
                      slot_.received - stream_.receivedOnTcp()};
  }
  if (!isClosing_ && !substituted_) tellChildrenItIsPlain(descriptor(), slot_);
  onLeft();
  if (loop_ != nullptr) loop_->remove(loopEntry_);
  while (!memberships_.empty()) memberships_.back()->set->release(*memberships_.back(), isClosing_);
  slot_.socket = nullptr;
  staysCandidate ? postponeJoin(slot_) : onCandidateEnded(descriptor(), slot_, slot_.reason);
  if (!mayJoinLater_) slot_.nextTry = UINT64_MAX;
  slot_.kind = staysCandidate ? Slot::Kind::kCandidate : Slot::Kind::kPlain;
  delete this;
}

bool replaceDescriptor(int fd, const Descriptor& substitute) {
  const int closesOnExec = (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0;
  for (const int name : {SO_RCVTIMEO, SO_SNDTIMEO})
    setOption(substitute.get(), SOL_SOCKET, name, getOption<timeval>(fd, SOL_SOCKET, name));
  return fcntl(substitute.get(), F_SETFL, fcntl(fd, F_GETFL)) == 0 &&
         dup3(substitute.get(), fd, closesOnExec) == fd;
}

}  // namespace sdp::hooks
