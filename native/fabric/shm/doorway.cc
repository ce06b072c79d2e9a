#include "fabric/shm/doorway.h"

#include <sys/socket.h>

#include "fabric/os/system_failure.h"
#include "fabric/shm/rendezvous.h"

namespace sdp::shm {
namespace {

constexpr int kAcceptsPerTurn = 64;
constexpr size_t kMaxVisitors = 1024;
// An honest client greets straight after it connects. This is about as many seconds.
constexpr uint32_t kVisitorTidies = 2;

}  // namespace

Doorway::Doorway(Poller& poller, std::vector<std::shared_ptr<Link>>& links, std::vector<Doorway*>& doorways,
                 std::shared_ptr<Service> service)
    : poller_(poller), links_(links), doorways_(doorways), service_(std::move(service)) {
  doorways_.push_back(this);
}

Doorway::~Doorway() {
  std::erase(doorways_, this);
  service_->stop();
  for (Visitor& visitor : visitors_) visitor.leave();
  if (socket_) poller_.forget(socket_.get());
}

Failure Doorway::listen() {
  socket_ = openUnixSocket();
  if (!socket_) return systemFailure("socket");
  const ListenOptions& options = service_->options();
  if (Failure failure = listenOn(socket_, listenerName(options), options.backlog)) return failure;
  return poller_.watch(socket_.get(), *this) ? Failure{} : systemFailure("epoll_ctl");
}

void Doorway::onReadable() {
  for (int i = 0; i < kAcceptsPerTurn; i++) {
    if (visitors_.size() >= kMaxVisitors) return pause();
    Descriptor socket(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) return errno == EAGAIN ? void() : pause();
    const uint32_t user = peerUser(socket);
    if (!isAllowed(user, service_->options().allowUsers)) continue;

    Visitor& visitor = visitors_.emplace_back(*this, std::move(socket), user);
    visitor.onReadable();
    if (!visitor.socket || !poller_.watch(visitor.socket.get(), visitor)) visitors_.pop_back();
  }
}

// Out of descriptors, a socket that stays readable would spin the loop.
void Doorway::pause() {
  poller_.forget(socket_.get());
  paused_ = true;
}

void Doorway::Visitor::onReadable() {
  Descriptor memory;
  const Greeted greeted = receiveGreeting(socket, memory);
  if (greeted == Greeted::kNotYet) return;
  Descriptor own = leave();
  Opened<Region> region = greeted == Greeted::kYes ? Region::adopt(std::move(memory)) : Opened<Region>{};
  if (!region.value) return;
  auto link = Link::open(doorway.poller_, std::move(own), std::move(region.value), user, doorway.service_);
  if (link) doorway.links_.push_back(std::move(link));
}

Descriptor Doorway::Visitor::leave() {
  if (socket) doorway.poller_.forget(socket.get());
  return std::move(socket);
}

void Doorway::tidy() {
  for (Visitor& visitor : visitors_) {
    if (++visitor.tidies > kVisitorTidies) visitor.leave();
  }
  visitors_.remove_if([](const Visitor& visitor) { return !visitor.socket; });
  if (paused_) paused_ = !poller_.watch(socket_.get(), *this);
}

}  // namespace sdp::shm
