#include "socket/offer.h"

#include "fabric/os/untrusted.h"
#include "socket/descriptor_share.h"

#include <poll.h>
#include <sys/socket.h>

#include "fabric/os/system_failure.h"

namespace sdp::sockets {
namespace {

constexpr uint32_t kMostVisitors = 4;

// A socket that has yet to connect has only the first of these, and one that has had a FIN only the second.
bool wasReset(int socket) {
  constexpr int kBoth = POLLHUP | POLLRDHUP;
  pollfd watched{socket, POLLRDHUP, 0};
  return poll(&watched, 1, 0) > 0 && (watched.revents & kBoth) == kBoth;
}

}  // namespace

Failure Offer::start() {
  if (Failure failure = takeRoom(terms_.destination)) return failure;
  if (Failure failure = process_.engine().startThread()) return failure;
  if (Failure failure = name_.take(terms_.name, SOCK_SEQPACKET, kMostVisitors)) return failure;
  if (!process_.engine().control().watch(name_.socket().get(), *this)) return systemFailure("epoll_ctl");
  if (terms_.endsAtReset && !process_.engine().control().watchChanges(holder_->socket(), *this))
    return systemFailure("epoll_ctl");
  madeAt_ = engine::steadyNow();
  wakeAt(madeAt_ + std::min(terms_.promptWithin, terms_.lifetime));
  return {};
}

void Offer::cancel() {
  if (name_.socket()) process_.engine().control().forget(name_.socket().get());
  if (terms_.endsAtReset && holder_ != nullptr) process_.engine().control().forget(holder_->socket());
  name_.release();
  visitors_.clear();
  holder_ = nullptr;
  returnRoom();
  retire();
}

void Offer::fail(const Failure& failure) {
  Holder& holder = *holder_;
  cancel();
  holder.onMeetingFailed(failure);
}

void Offer::run(Time now) {
  admitVisitors();
  for (size_t i = 0; i < visitors_.size() && holder_ != nullptr; i++) {
    Visitor visitor = std::move(visitors_[i]);
    if (const auto received = visitor->receive()) {
      consider(visitor, *received);
    } else if (!visitor->closed()) {
      visitors_[i] = std::move(visitor);
    }
  }
  if (holder_ == nullptr) return;
  if (terms_.endsAtReset && wasReset(holder_->socket())) return fail({Cause::kNoListener, ECONNREFUSED});
  std::erase(visitors_, nullptr);
  if (now - madeAt_ >= terms_.promptWithin) {
    process_.onUnanswered(terms_.destination);
    terms_.promptWithin = kNever;
  }
  if (now - madeAt_ >= terms_.lifetime) return fail({Cause::kTimeout, ETIMEDOUT});
  wakeAt(madeAt_ + std::min(terms_.promptWithin, terms_.lifetime));
}

void Offer::admitVisitors() {
  for (uint32_t count = 0; count < kMostVisitors; count++) {
    Descriptor socket = acceptOn(name_.socket());
    if (!socket) {
      // The visitor would stay in the backlog, and wake the thread again and again.
      if (errno != EAGAIN) fail({Cause::kDescriptors, errno});
      return;
    }
    if (const auto share = DescriptorShare::now(); !share.hasRoomFor(0) || isClosingTooMany())
      return fail(share.shortage());
    if (visitors_.size() == kMostVisitors) visitors_.erase(visitors_.begin());
    auto visitor = std::make_unique<shm::ControlSocket>(process_.engine().control(), std::move(socket));
    if (visitor->setWatcher(*this)) visitors_.push_back(std::move(visitor));
  }
}

void Offer::consider(Visitor& visitor, const shm::ControlSocket::Received& received) {
  using Type = shm::ControlMessage::Type;
  const auto& [message, descriptors, rest] = received;
  const auto refuse = [&](const Failure& failure) {
    visitor->send({.type = Type::kRefusal, .cause = failure.cause});
    fail(failure);
  };
  const int socket = holder_->socket();
  Counterpart counterpart{.socket = {}, .trusted = terms_.name.starts_with('/')};
  PeerUser user;
  Failure failure = identifyPeer(visitor->socket(), user);
  if (!failure && !counterpart.trusted)
    failure = process_.peerSockets().find(socket, endpointsOf(socket), counterpart.socket);
  if (failure) return refuse(failure);

  if (!counterpart.mayBeHeldBy(user.uid) || !holder_->isSoleHolder()) return;
  // A claiming end that can't tell users apart may have sent its proof to a stranger, who could show it here.
  const bool mayBeStranger = user.ambiguous && !counterpart.trusted;
  if (const Failure refusal = mayBeStranger ? user.refusal() : checkUser(user)) return refuse(refusal);
  if (message.type == Type::kRefusal) return fail(shm::refusalOf(message.cause));
  if (message.type != Type::kClaim || !counterpart.isProvedBy(descriptors[0])) return;

  shm::Links& links = process_.engine().links();
  const shm::PeerProcess peer{user.uid, user.pid, message.process};
  if (const Failure shortage = links.hasRoomOnLink(peer) ? Failure{} : process_.checkRoomForLink(peer))
    return refuse(shortage);
  Descriptor proof;
  if (const Failure unproved = counterpart.makeProof(socket, proof)) return refuse(unproved);
  Opened<shm::Pair> dialed = links.dial(peer, visitor, message.value, std::move(proof));
  if (!dialed.value) return refuse(dialed.failure);
  if (visitor) visitor->send({.type = Type::kOpen});
  process_.onAnswered(terms_.destination);
  Holder& holder = *holder_;
  cancel();
  holder.onMet(std::move(dialed.value), std::nullopt, user.uid);
}

}  // namespace sdp::sockets
