#include "hooks/event_loop.h"
#include "hooks/libc.h"

namespace sdp::hooks {
namespace {

int epollWaitHook(int epoll, epoll_event* events, int most, int timeout, const sigset_t* signals) {
  EventLoop* loop = EventLoop::ofThread();
  if (loop == nullptr || loop->epoll() != epoll || most <= 0)
    return next.epollWait(epoll, events, most, timeout, signals);
  return loop->wait({events, static_cast<size_t>(most)}, timeout, signals);
}

int epollControlHook(int epoll, int operation, int fd, epoll_event* event) {
  if (EventLoop* loop = EventLoop::ofThread()) loop->onInterestsChanged();
  return next.epollControl(epoll, operation, fd, event);
}

}  // namespace

std::vector<Hook> waitHooks() {
  return {{"epoll_pwait", epollWaitHook, next.epollWait, true},
          {"epoll_ctl", epollControlHook, next.epollControl, true}};
}

}  // namespace sdp::hooks
