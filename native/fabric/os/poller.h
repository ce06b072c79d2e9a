#pragma once

#include <sys/epoll.h>

#include <array>

#include "fabric/os/descriptor.h"

namespace sdp {

// Folds a fabric's descriptors into the one that the event loop watches. Level-triggered.
class Poller {
 public:
  class Watcher {
   public:
    // Must not destroy a watcher: another in the same batch may be waiting its turn.
    virtual void onReadable() = 0;

   protected:
    ~Watcher() = default;
  };

  // Negative, with errno set, if the process had no descriptor left.
  int descriptor() const { return epoll_.get(); }

  [[nodiscard]] bool watch(int fd, Watcher& watcher) { return add(fd, EPOLLIN, watcher); }

  // Calls the watcher whenever bytes arrive, whether or not earlier ones have been read.
  [[nodiscard]] bool watchArrivals(int fd, Watcher& watcher) { return add(fd, EPOLLIN | EPOLLET, watcher); }

  // Calls the watcher once for each change, in either direction, and not for as long as it lasts.
  [[nodiscard]] bool watchChanges(int fd, Watcher& watcher) {
    return add(fd, EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLET, watcher);
  }

  // Whether room to write, too, calls the onReadable() of a descriptor that is being watched.
  void watchForRoom(int fd, Watcher& watcher, bool wanted) {
    const uint32_t events = wanted ? EPOLLIN | EPOLLOUT : EPOLLIN;
    epoll_event event{.events = events, .data = {.ptr = &watcher}};
    epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event);
  }

  // Closing is not enough: a child between fork and exec keeps the registration alive.
  void forget(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

  void dispatch() {
    std::array<epoll_event, 64> events;
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    for (int i = 0; i < count; i++) static_cast<Watcher*>(events[i].data.ptr)->onReadable();
  }

 private:
  bool add(int fd, uint32_t events, Watcher& watcher) {
    epoll_event event{.events = events, .data = {.ptr = &watcher}};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
  }

  Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
};

}  // namespace sdp
