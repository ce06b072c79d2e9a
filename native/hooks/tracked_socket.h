#pragma once

#include "hooks/descriptor_table.h"
#include "hooks/event_loop.h"
#include "socket/stream.h"

namespace sdp::hooks {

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

// What a program says of a socket that may join.
struct Tracking {
  std::shared_ptr<const sockets::Profile> profile;
  std::shared_ptr<EventLoop> loop;
  std::shared_ptr<Observer> observer;
  Observer::Label label;
};

// An entry of the descriptor table. It deletes itself when its stream has finished.
class TrackedSocket final : private sockets::Stream::Owner {
 public:
  // Null, with `failure` set, if the descriptor must stay a plain one. The caller then begins the stream.
  static TrackedSocket* create(sockets::Process& process, int fd, Tracking tracking, Failure& failure);

  sockets::Stream& stream() const { return stream_; }
  uint64_t inode() const { return inode_; }
  EventLoop& loop() const { return *tracking_.loop; }
  EventLoop::Entry& loopEntry() { return loopEntry_; }
  void onReadinessChanged() override { tracking_.loop->review(*this); }

  // A forked child is waiting on `reply` to hear that the stream has left.
  void answerWhenLeft(Descriptor reply) { children_.push_back(std::move(reply)); }
  // The program is closing the descriptor. This deletes the entry.
  void close();

 private:
  TrackedSocket(sockets::Process& process, int fd, Tracking tracking);
  ~TrackedSocket() = default;

  void onEvent(sockets::Event event, join::Transport transport, const Failure& why) override;
  bool substitute(const Descriptor& substitute) override;
  void onLeft() override;
  void onFinished() override;

  sockets::Process& process_;
  Tracking tracking_;
  sockets::Stream& stream_;
  EventLoop::Entry loopEntry_;
  std::vector<Descriptor> children_;
  uint64_t inode_;
  bool substituted_ = false;
};

// Finds a descriptor's entry, and holds the process's lock if there is one.
class Access {
 public:
  explicit Access(int fd) {
    if (table.find(fd) != nullptr) lock(fd);
  }

  explicit operator bool() const { return socket_ != nullptr; }
  TrackedSocket* operator->() const { return socket_; }
  // Returns once the descriptor may go where the hooks can't follow. The entry may have gone by then.
  // False, with errno set, for a stream that was dialled directly, and so has no connection to return to.
  [[nodiscard]] bool leave(sockets::Stream::Sharing sharing = sockets::Stream::Sharing::kOther);

 private:
  void lock(int fd);

  std::optional<sockets::Lock> lock_;
  TrackedSocket* socket_ = nullptr;
  bool refusedByParent_ = false;
};

// Makes `fd` refer to the socket of `substitute`, with the flags that it had.
bool replaceDescriptor(int fd, const Descriptor& substitute);

}  // namespace sdp::hooks
