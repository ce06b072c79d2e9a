// Which of a loop's sockets are ready. event_loop_wait.cc has the waiting.
#include "hooks/event_loop.h"

#include <sys/eventfd.h>

#include "fabric/os/system_failure.h"
#include "hooks/tracked_socket.h"

namespace sdp::hooks {
namespace {

using Ready = join::Diversion::Ready;

// libuv's own events have a descriptor's number here, so the upper half is free.
constexpr uint64_t kFirstNonDescriptor = uint64_t{1} << 32;
// So few are looked at in every wait, whether or not the program's interests are known to have changed.
constexpr size_t kFewUnwanted = 8;
constexpr uint32_t kHangUp = EPOLLHUP | EPOLLRDHUP | EPOLLERR;

uint32_t eventsThatAre(Ready wanted, sockets::Stream::Readiness readiness) {
  return (readiness.read == wanted ? uint32_t{EPOLLIN} : 0) |
         (readiness.write == wanted ? uint32_t{EPOLLOUT} : 0);
}

}  // namespace

Failure EventLoop::attach(sockets::Process& process) {
  if (process_ != nullptr) return {};
  Descriptor interrupts(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!interrupts) return {Cause::kDescriptors, errno};
  epoll_event interrupt{.events = EPOLLIN | EPOLLET, .data = {.ptr = &interrupts_}};
  epoll_event doorbell{.events = EPOLLIN, .data = {.ptr = this}};
  if (epoll_ctl(epoll_, EPOLL_CTL_ADD, interrupts.get(), &interrupt) != 0 ||
      epoll_ctl(epoll_, EPOLL_CTL_ADD, process.engine().links().doorbells().descriptor(), &doorbell) != 0) {
    return systemFailure("epoll_ctl");
  }
  interrupts_ = std::move(interrupts);
  process_ = &process;
  ofThread_ = this;
  return {};
}

void EventLoop::detach() {
  thread_ = std::thread::id();
  if (process_ == nullptr) return;
  const sockets::Lock lock(process_->engine());
  control(EPOLL_CTL_DEL, interrupts_.get(), 0);
  control(EPOLL_CTL_DEL, process_->engine().links().doorbells().descriptor(), 0);
  interrupts_ = {};
  process_ = nullptr;
  ofThread_ = nullptr;
}

bool EventLoop::control(int operation, int fd, uint32_t events) const {
  epoll_event event{.events = events, .data = {.u64 = 0}};
  event.data.fd = fd;
  return epoll_ctl(epoll_, operation, fd, &event) == 0;
}

void EventLoop::interrupt() {
  if (sleeping_ && !std::exchange(interrupted_, true)) eventfd_write(interrupts_.get(), 1);
}

void EventLoop::remove(const Entry& entry) {
  if (entry.masked == 0) return void(sockets_--);
  toUnmask_.push_back(entry.fd);
  interrupt();
}

[[gnu::hot]] void EventLoop::review(TrackedSocket& socket) {
  Entry& entry = socket.loopEntry();
  if (std::exchange(entry.list, Entry::List::kReview) != Entry::List::kReview) reviewed_.push_back(entry.fd);
  if (!sleeping_ || interrupted_) return;
  // The loop's thread is in the kernel, so its interests hold still.
  const sockets::Stream::Readiness readiness = socket.stream().readiness();
  if ((eventsThatAre(Ready::kYes, readiness) & interestIn(entry.fd)) != 0 ||
      (entry.masked & ~eventsThatAre(Ready::kNo, readiness)) != 0) {
    interrupt();
  }
}

[[gnu::hot]] TrackedSocket* EventLoop::find(int fd) const {
  const Slot* slot = table.find(fd, Slot::Kind::kTracked);
  return slot != nullptr && slot->socket != nullptr && slot->socket->loop() == this ? slot->socket : nullptr;
}

void EventLoop::mask(Entry& entry, uint32_t events) {
  entry.masked = events;
  if (const uint32_t interest = interestIn(entry.fd)) control(EPOLL_CTL_MOD, entry.fd, interest & ~events);
}

// Leaves in reviewed_ only the sockets that have an event for the program, and says whether there are any.
[[gnu::hot]] bool EventLoop::sortReviewed() {
  for (; !toUnmask_.empty(); toUnmask_.pop_back()) {
    Entry plain{.fd = toUnmask_.back()};
    mask(plain, 0);
    sockets_--;
  }
  if (!unwanted_.empty() && (interestsChanged_ || unwanted_.size() <= kFewUnwanted)) {
    for (const int fd : unwanted_) {
      TrackedSocket* socket = find(fd);
      if (socket != nullptr && socket->loopEntry().list == Entry::List::kUnwanted) review(*socket);
    }
    unwanted_.clear();
  }
  interestsChanged_ = false;

  pass_++;
  std::erase_if(reviewed_, [&](int fd) {
    TrackedSocket* socket = find(fd);
    if (socket == nullptr || std::exchange(socket->loopEntry().pass, pass_) == pass_) return true;
    Entry& entry = socket->loopEntry();
    const sockets::Stream::Readiness readiness = socket->stream().readiness();
    const uint32_t withheld = eventsThatAre(Ready::kNo, readiness);
    if ((entry.masked & ~withheld) != 0) mask(entry, entry.masked & withheld);
    const uint32_t ready = eventsThatAre(Ready::kYes, readiness);
    entry.ready = ready & interestIn(fd);
    if (entry.ready != 0) return false;
    entry.list = ready != 0 ? Entry::List::kUnwanted : Entry::List::kNone;
    if (ready != 0) unwanted_.push_back(fd);
    return true;
  });
  return !reviewed_.empty();
}

int EventLoop::dropOwnEvents(std::span<epoll_event> events, int count) {
  engine::ProcessEngine& engine = process_->engine();
  int kept = 0;
  for (const epoll_event event : events.first(count)) {
    if (event.data.ptr == this) {
      engine.links().doorbells().dispatch();
      engine.waitCounters().wakeUps++;
    } else if (!isOwn(event)) {
      events[kept++] = event;
    }
  }
  return kept;
}

// Turns the `count` events that the kernel gave into those that the program gets, and returns their number.
[[gnu::hot]] int EventLoop::collect(std::span<epoll_event> events, int count) {
  const uint64_t pass = ++pass_;
  collections_++;
  int kept = 0;
  for (epoll_event event : events.first(count)) {
    TrackedSocket* socket = event.data.u64 < kFirstNonDescriptor ? find(event.data.fd) : nullptr;
    if (socket != nullptr) {
      Entry& entry = socket->loopEntry();
      const sockets::Stream::Readiness readiness = socket->stream().readiness();
      if (readiness.hidesHangUp && (event.events & kHangUp) != 0) event.events = EPOLLIN | EPOLLOUT;
      const uint32_t withheld = eventsThatAre(Ready::kNo, readiness) & interestIn(entry.fd);
      // Otherwise the kernel would report it again at once, and the loop would never sleep.
      if ((event.events & withheld) != 0) mask(entry, withheld);
      event.events &= ~withheld;
      if (event.events == 0) continue;
      entry.pass = pass;
      entry.index = kept;
    }
    events[kept++] = event;
  }
  auto next = reviewed_.begin();
  for (; next != reviewed_.end() && kept < std::ssize(events); ++next) {
    const Entry& entry = find(*next)->loopEntry();
    if (entry.joinedBefore == collections_) continue;
    if (entry.pass == pass) {
      events[entry.index].events |= entry.ready;
    } else {
      events[kept] = {.events = entry.ready, .data = {.u64 = 0}};
      events[kept++].data.fd = entry.fd;
    }
  }
  // Those that found no room come first the next time.
  std::rotate(reviewed_.begin(), next, reviewed_.end());
  return kept;
}

}  // namespace sdp::hooks
