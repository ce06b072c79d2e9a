#pragma once

#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <memory>
#include <new>

#include "sdp/join/diversion.h"
#include "socket/event.h"
#include "socket/profile.h"

namespace sdp::hooks {

class EpollSet;
class EventLoop;
class ShortConnections;
class TrackedSocket;

// Who hears what becomes of a socket. It is called with the process's lock held, on any thread.
class Observer {
 public:
  struct Label {
    uint32_t token = 0;  // the observer's own name for the socket
    bool accepted = false;
  };

  virtual ~Observer() = default;
  virtual void onEvent(Label label, sockets::Event event, join::Transport transport, const Failure& why) = 0;
};

// What a program says of a socket that may join. Only Node's have a loop and an observer.
struct Tracking {
  std::shared_ptr<const sockets::Profile> profile{};
  std::shared_ptr<EventLoop> loop{};
  std::shared_ptr<Observer> observer{};
  Observer::Label label{};
  sockets::Transports allowed{};
  bool wasAnnounced = false;  // its server, at the connect. That may have closed its listener since.
  ShortConnections* destination = nullptr;  // of a client that would otherwise join at its connect
};

// What the hooks know of one descriptor number. It is never freed, so a thread needs no lock to look.
struct Slot {
  enum class Kind : uint8_t {
    kPlain,
    kUnconnected,  // a TCP socket
    kListener,     // a TCP one
    kExcluded,     // one whose connections stay on TCP, by a rule or an option
    kCandidate,    // a connection that libc's own calls serve, and that may join once it has been busy
    kTracked,      // one that has a TrackedSocket. Changes from and to this need the process's lock.
    kEpoll,        // an epoll set whose every use has been seen
  };

  // A socket's place in an epoll set, until it is tracked.
  struct Registration {
    epoll_event event() const { return {events, {.u64 = data}}; }

    std::atomic<int> epoll{-1};
    std::atomic<uint32_t> events{0};
    std::atomic<uint64_t> data{0};
  };

  bool isConnection() const {
    const Kind now = kind;
    return now == Kind::kCandidate || now == Kind::kTracked;
  }

  std::atomic<Kind> kind{Kind::kPlain};
  // Threads that are in libc's own call on it, and so would not hear of bytes on SDP.
  std::atomic<uint32_t> callers{0};
  uint32_t generation = 0;   // of the process that made it: see children.h
  uint32_t forksBefore = 0;  // that process's, by then
  TrackedSocket* socket = nullptr;
  std::atomic<EpollSet*> set{nullptr};

  // A connection's bytes and calls through the hooks, and the traffic at which it next tries to join.
  std::atomic<uint64_t> sent{0};
  std::atomic<uint64_t> received{0};
  std::atomic<uint64_t> calls{0};
  std::atomic<uint64_t> nextTry{0};
  // As of when it last gave way: its traffic, and the bytes that had not taken TCP.
  struct {
    uint64_t traffic, sent, received;
  } diverted{};
  std::atomic<Cause> reason{Cause::kNone};  // why it is on TCP
  std::atomic<join::Transport> transport{join::Transport::kKernel};
  uint64_t inode = 0;  // only of a socket of Node's
  bool expectsBulk = false;
  bool hasJoined = false;
  bool hasToldParent = false;
  bool isPolled = false;  // a listener's program waits for it before it accepts
  std::array<Registration, 4> registrations{};
  Tracking tracking{};
};

// A descriptor that is not ours costs one lookup, with no lock, so that is safe in a signal handler.
class DescriptorTable {
 public:
  Slot* find(int fd) const {
    if (static_cast<uint32_t>(fd) >= kPageCount * kPageSize) return nullptr;
    Page* page = pages_[fd / kPageSize].load(std::memory_order_acquire);
    return page != nullptr ? &(*page)[fd % kPageSize] : nullptr;
  }
  Slot* find(int fd, Slot::Kind kind) const {
    Slot* slot = find(fd);
    return slot != nullptr && slot->kind == kind ? slot : nullptr;
  }

  // No slot lies from here on.
  int end() const { return end_; }
  bool isEmpty() const { return end_.load(std::memory_order_relaxed) == 0; }

  // Null if the table has no room for it.
  Slot* reserve(int fd) {
    if (Slot* slot = find(fd); slot != nullptr || static_cast<uint32_t>(fd) >= kPageCount * kPageSize)
      return slot;
    std::unique_ptr<Page> made(new (std::nothrow) Page{});
    Page* none = nullptr;
    if (pages_[fd / kPageSize].compare_exchange_strong(none, made.get())) std::ignore = made.release();
    for (int end = end_; end <= fd && !end_.compare_exchange_weak(end, (fd / kPageSize + 1) * kPageSize);)
      continue;
    return find(fd);
  }

  // Calls `visit(fd, slot)` for each that is not plain.
  void forEach(auto visit, unsigned first = 0, unsigned last = UINT32_MAX) const {
    for (unsigned fd = first; fd < static_cast<unsigned>(end_) && fd <= last; fd++) {
      if (Slot* slot = find(static_cast<int>(fd)); slot != nullptr && slot->kind != Slot::Kind::kPlain)
        visit(static_cast<int>(fd), *slot);
    }
  }

 private:
  static constexpr int kPageSize = 64;
  static constexpr uint32_t kPageCount = 1 << 16;
  using Page = std::array<Slot, kPageSize>;

  std::array<std::atomic<Page*>, kPageCount> pages_{};
  std::atomic<int> end_{0};
};

inline constinit DescriptorTable table;

}  // namespace sdp::hooks
