#include "hooks/tracked_socket.h"

#include <fcntl.h>

#include "hooks/children.h"
#include "hooks/libc.h"

namespace sdp::hooks {

using sockets::Stream;

TrackedSocket::TrackedSocket(sockets::Process& process, int fd, Tracking tracking)
    : process_(process),
      tracking_(std::move(tracking)),
      stream_(process.engine().stack().create<Stream>(process, fd, tracking_.profile,
                                                      static_cast<Stream::Owner&>(*this))),
      loopEntry_{.fd = fd},
      inode_(inodeOf(fd)) {}

TrackedSocket* TrackedSocket::create(sockets::Process& process, int fd, Tracking tracking, Failure& failure) {
  if (TrackedSocket* earlier = table.find(fd)) {
    failure = {Cause::kPassedOn, EALREADY};
    if (earlier->inode_ == inodeOf(fd)) return nullptr;
    earlier->close();  // it was closed past the hooks
  }
  failure = tracking.loop->attach(process);
  if (!failure) failure = serveChildren(process);
  if (!failure && !table.reserve(fd)) failure = {Cause::kDescriptors, EMFILE};
  if (failure) return nullptr;
  watchForExit();
  auto* socket = new TrackedSocket(process, fd, std::move(tracking));
  table.set(fd, socket);
  socket->loop().add();
  return socket;
}

void TrackedSocket::close() {
  // The stream has not left, so a child that was waiting for that must get no answer.
  children_.clear();
  loopEntry_.masked = 0;
  stream_.close();
}

void TrackedSocket::onEvent(sockets::Event event, join::Transport transport, const Failure& why) {
  if (event == sockets::Event::kJoined) loop().onJoined(loopEntry_);
  tracking_.observer->onEvent(tracking_.label, event, transport, why);
}

bool TrackedSocket::substitute(const Descriptor& substitute) {
  loop().whileReplacing(loopEntry_, [&] { substituted_ = replaceDescriptor(loopEntry_.fd, substitute); });
  return substituted_;
}

void TrackedSocket::onLeft() {
  for (const Descriptor& reply : std::exchange(children_, {}))
    answerChild(reply, substituted_ ? loopEntry_.fd : -1);
  process_.engine().notifyWaiters();
}

void TrackedSocket::onFinished() {
  onLeft();
  loop().remove(loopEntry_);
  table.set(loopEntry_.fd, nullptr);
  delete this;
}

void Access::lock(int fd) {
  if (engine::ProcessEngine::isInside()) return;
  if (isForkedChild()) return void(refusedByParent_ = !takeFromParent(fd));
  lock_.emplace(sockets::Process::get()->engine());
  socket_ = table.find(fd);
}

bool Access::leave(Stream::Sharing sharing) {
  if (refusedByParent_ || (socket_ != nullptr && socket_->stream().direct() != nullptr)) {
    errno = EOPNOTSUPP;
    return false;
  }
  if (socket_ == nullptr) return true;
  const int fd = socket_->loopEntry().fd;
  socket_->stream().leave(sharing);
  lock_->waitUntil([&] {
    socket_ = table.find(fd);
    return socket_ == nullptr || !socket_->stream().isLeaving();
  });
  return true;
}

bool replaceDescriptor(int fd, const Descriptor& substitute) {
  const int closesOnExec = (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0;
  return fcntl(substitute.get(), F_SETFL, fcntl(fd, F_GETFL)) == 0 &&
         dup3(substitute.get(), fd, closesOnExec) == fd;
}

}  // namespace sdp::hooks
