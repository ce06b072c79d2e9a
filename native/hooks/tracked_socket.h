#pragma once

#include "hooks/epoll_set.h"
#include "hooks/event_loop.h"
#include "socket/stream.h"

namespace sdp::hooks {

// A descriptor whose calls go to a Stream. It tells whoever waits for it, and deletes itself when its stream
// has finished. It needs the process's lock.
class TrackedSocket final : public Pollable, private sockets::Stream::Owner {
 public:
  // Makes a candidate's slot kTracked, unless a thread is in libc's own call on it. Then call create().
  static bool take(Slot& slot);
  static TrackedSocket& create(sockets::Process& process, int fd, Slot& slot);
  // These follow in this order, around the call that begins the stream. A failure ends in onRefused().
  Failure attach();
  void onBegun();
  void onRefused(const Failure& why);

  int descriptor() const { return loopEntry_.fd; }
  sockets::Stream& stream() const { return stream_; }
  // Null outside Node.
  EventLoop* loop() const { return loop_; }
  EventLoop::Entry& loopEntry() { return loopEntry_; }
  std::vector<EpollSet::Member*>& memberships() { return memberships_; }

  // The program's calls, with the results of recv(2) and send(2).
  int64_t read(std::span<const iovec> pieces, size_t skipped, bool peeks);
  int64_t write(Gather& bytes);
  size_t unread();
  // Whether a call that can't go on should wait, and until when.
  std::optional<Time> blocksUntil(bool writes);
  void onFlagsChanged() { blocking_.reset(); }
  void leave(sockets::Stream::Sharing sharing);
  // The program is closing the descriptor. This deletes the object.
  void close();

  Events events(uint32_t wanted) override;
  uint32_t confirm(uint32_t kernelEvents) override;
  void onReadinessChanged() override;
  // Each changes with every arrival on SDP, and with every call that stopped short for our own reasons.
  uint64_t arrivals() const {
    return slot_.received.load(std::memory_order_relaxed) + stream_.divertedUnread();
  }
  uint64_t stalls() const { return stalls_; }

  // A forked child is waiting on `reply` to hear that the stream has left.
  void answerWhenLeft(Descriptor reply) { children_.push_back(std::move(reply)); }

 private:
  struct Blocking {
    bool blocks;
    timeval readTimeout;
    timeval writeTimeout;
  };

  TrackedSocket(sockets::Process& process, int fd, Slot& slot);
  ~TrackedSocket() = default;

  join::Diversion::Steady steady(bool asksForRoom);
  bool isCertainlyEmpty();
  void count(std::atomic<uint64_t>& total, int64_t bytes);
  void onEvent(sockets::Event event, join::Transport transport, const Failure& why) override;
  bool substitute(const Descriptor& substitute) override;
  void onLeft() override;
  void onFinished() override;

  sockets::Process& process_;
  Slot& slot_;
  sockets::Stream& stream_;
  EventLoop* loop_ = nullptr;
  EventLoop::Entry loopEntry_;
  std::vector<EpollSet::Member*> memberships_;
  std::vector<Descriptor> children_;
  std::optional<Blocking> blocking_;
  uint64_t stalls_ = 0;
  Time movedAt_{};              // of the latest call, if that moved bytes
  bool kernelHasNews_ = false;  // a wait has heard of input there, and no read has come up empty since
  bool mayJoinLater_ = false;
  bool hasDrained_ = false;
  bool isLeavingForGood_ = false;
  bool isClosing_ = false;
  bool substituted_ = false;
};

// For a socket of Node's, which lib/ announces with `begin`. It takes the lock.
sockets::Stream::Start track(int fd, Tracking tracking,
                             const std::function<sockets::Stream::Start(sockets::Stream&)>& begin);

// Makes `fd` refer to the socket of `substitute`, with the flags that it had.
bool replaceDescriptor(int fd, const Descriptor& substitute);

}  // namespace sdp::hooks
