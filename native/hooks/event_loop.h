#pragma once

#include <sys/epoll.h>

#include <atomic>
#include <thread>
#include <vector>

#include "engine/spinner.h"
#include "socket/process.h"

namespace sdp::hooks {

class TrackedSocket;

// One thread's epoll set, as libuv uses one: level-triggered, with the descriptor as each event's data.
//
// The program's sockets stay in the set, so the kernel goes on reporting their overflow, ends and errors. A
// wait adds the events of the bytes that took SDP, and holds back those of a stream that must wait. The set
// also gets two descriptors of ours, whose events the program never sees: the links' doorbells, and an
// eventfd by which another thread ends the wait.
//
// From Node 22, libuv changes its set through io_uring, where no hook sees how. So a subclass asks the loop
// itself what it is waiting for.
class EventLoop {
 public:
  // What it keeps for each socket.
  struct Entry {
    enum class List : uint8_t { kNone, kReview, kUnwanted };

    int fd = -1;
    uint32_t masked = 0;  // events that are taken out of the kernel's set for now
    uint32_t ready = 0;   // events that the program is due, as of the last sortReviewed()
    uint64_t pass = 0;    // the last in which it was looked at
    int index = 0;        // of its event in that pass
    List list = List::kNone;
    uint64_t joinedBefore = 0;  // the first collect() after its join
  };

  // On the loop's own thread.
  explicit EventLoop(int epoll) : epoll_(epoll) {}
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  virtual ~EventLoop() = default;

  bool runsOnThisThread() const { return thread_ == std::this_thread::get_id(); }

  // These need no lock, and are for the loop's own thread. This one is null until the loop is attached.
  static EventLoop* ofThread() { return ofThread_; }
  int epoll() const { return epoll_; }
  void setSpin(Time limit) { spin_.setLimit(limit); }
  void onWrite() { spin_.expectAnswer(); }
  void onInterestsChanged() { interestsChanged_ = true; }
  // As epoll_pwait(2).
  int wait(std::span<epoll_event> events, int timeout, const sigset_t* signals);
  // The loop is ending.
  void detach();

  // The rest needs the process's lock. This one is for the loop's own thread.
  Failure attach(sockets::Process& process);
  void add() { sockets_++; }
  void remove(const Entry& entry);
  // The program hears of a join through a descriptor of its own. Bytes that are ready already wait for the
  // next pass, so that the kernel's event for that descriptor comes first.
  void onJoined(Entry& entry) const { entry.joinedBefore = collections_ + 1; }
  // The socket's readiness may have changed.
  void review(TrackedSocket& socket);
  // The kernel's set holds a socket and not its number, so one that is replaced must be put in again.
  template <typename Replace>
  void whileReplacing(Entry& entry, Replace replace) {
    const bool wasInSet = process_ != nullptr && control(EPOLL_CTL_DEL, entry.fd, 0);
    replace();
    if (wasInSet && control(EPOLL_CTL_ADD, entry.fd, 0)) entry.masked = EPOLLIN | EPOLLOUT;
  }

 protected:
  // The events that the program wants of `fd` now. Only called while the loop's thread is in wait().
  virtual uint32_t interestIn(int fd) const = 0;

 private:
  enum class Plan : uint8_t { kReturn, kSpin, kSleep };

  Plan plan(Time now, bool mayWait);
  int finishWait(std::span<epoll_event> events, int count, Time now);
  bool isOwn(epoll_event event) const { return event.data.ptr == this || event.data.ptr == &interrupts_; }
  int collect(std::span<epoll_event> events, int count);
  int dropOwnEvents(std::span<epoll_event> events, int count);
  bool sortReviewed();
  TrackedSocket* find(int fd) const;
  void mask(Entry& entry, uint32_t events);
  bool control(int operation, int fd, uint32_t events) const;
  void interrupt();

  static inline constinit thread_local EventLoop* ofThread_ = nullptr;

  int epoll_;
  std::atomic<std::thread::id> thread_{std::this_thread::get_id()};  // none, once the loop has ended
  sockets::Process* process_ = nullptr;                              // while it is attached
  Descriptor interrupts_;
  engine::Spinner spin_;
  std::vector<int> reviewed_;  // the sockets that may be ready
  std::vector<int> unwanted_;  // those that are ready for what the program isn't waiting for
  std::vector<int> toUnmask_;  // those that were masked when they became plain
  std::atomic<uint32_t> sockets_{0};
  uint64_t pass_ = 0;
  uint64_t collections_ = 0;
  bool interestsChanged_ = false;
  bool sleeping_ = false;
  bool interrupted_ = false;
};

}  // namespace sdp::hooks
