#include "socket/claim.h"

#include <unistd.h>

#include "fabric/os/random_id.h"
#include "fabric/os/system_failure.h"
#include "fabric/os/unix_socket.h"

namespace sdp::sockets {
namespace {

constexpr Time kClaimLifetime = std::chrono::seconds(60);
// The kOpen is on its way by the time of the answer. But it is lost if either end closes the link just then.
constexpr Time kOpenAwaited = std::chrono::seconds(2);

Failure noOffer() { return {Cause::kClientUsedTcp, ECONNREFUSED}; }

}  // namespace

Failure Claim::start(const std::string& name) {
  using Type = shm::ControlMessage::Type;
  engine::ProcessEngine& engine = process_.engine();
  Descriptor socket = openUnixSocket(SOCK_SEQPACKET);
  if (!socket) return {Cause::kDescriptors, errno};
  if (connectTo(socket, name) != 0) return noOffer();
  if (Failure failure = identifyPeer(socket, user_)) return failure;
  if (!counterpart_.mayBeHeldBy(user_.uid)) return noOffer();

  auto offerer = std::make_unique<shm::ControlSocket>(engine.control(), std::move(socket));
  Descriptor proof;
  Failure failure = checkUser(user_);
  const std::string peer =
      std::to_string(user_.uid) + (user_.uid == geteuid() ? "/" + std::to_string(user_.pid) : "");
  if (!failure) failure = takeRoom(peer, engine.links().descriptorsOf({user_.uid, user_.pid}));
  if (!failure) failure = counterpart_.makeProof(holder_->socket(), proof);
  if (!failure) failure = engine.startThread();
  if (!failure && !offerer->setWatcher(*this)) failure = systemFailure("epoll_ctl");
  if (failure) {
    offerer->send({.type = Type::kRefusal, .cause = failure.cause});
    return failure;
  }
  ticket_ = randomId();
  engine.links().expect(ticket_, *this);
  offerer->send({.type = Type::kClaim, .process = engine.links().processId(), .value = ticket_},
                std::move(proof));
  offerer_ = std::move(offerer);
  expiresAt_ = engine::steadyNow() + kClaimLifetime;
  wakeAt(expiresAt_);
  return {};
}

// It still waits for the answer. That may begin a link, on which the peer is opening other connections too.
void Claim::cancel() {
  process_.engine().links().forget(ticket_);
  holder_ = nullptr;
  if (offerer_) return;
  returnRoom();
  retire();
}

void Claim::fail(const Failure& failure) {
  Holder* holder = holder_;
  offerer_.reset();
  cancel();
  if (holder != nullptr) holder->onMeetingFailed(failure);
}

void Claim::run(Time now) {
  if (offerer_) {
    if (auto received = offerer_->receive()) {
      onAnswer(*received);
      expiresAt_ = std::min(expiresAt_, now + kOpenAwaited);
    } else if (offerer_->closed()) {
      return fail(noOffer());
    }
  }
  if (!offerer_ && holder_ == nullptr) return cancel();
  now >= expiresAt_ ? fail({Cause::kTimeout, ETIMEDOUT}) : wakeAt(expiresAt_);
}

void Claim::onAnswer(shm::ControlSocket::Received& received) {
  using Type = shm::ControlMessage::Type;
  const shm::ControlMessage& message = received.message;
  if (message.type == Type::kLink) {
    const Failure failure =
        process_.engine().links().accept({user_.uid, user_.pid, message.process}, offerer_, received);
    if (!failure) return;
    offerer_->send({.type = Type::kRefusal, .cause = failure.cause});
    return fail(failure);
  }
  // An empty kOpen says that the real one goes by a link that the two have already.
  if (message.type == Type::kOpen) return offerer_.reset();
  onRefusal(message.cause);
}

void Claim::onRefusal(Cause cause) {
  const bool tellsMore =
      cause == Cause::kOtherUser || cause == Cause::kMemoryLimit || cause == Cause::kUnverified;
  fail(tellsMore ? shm::refusalOf(cause) : noOffer());
}

void Claim::onRequest(shm::Links::Request request) {
  const std::optional<Hello> hello = decodeHello(request.hello);
  const bool proved = request.uid == user_.uid && counterpart_.isProvedBy(request.proof);
  if (!hello || !proved) {
    request.pair->reject(Cause::kUnverified);
    return fail({Cause::kUnverified, ECONNREFUSED, "the offer came from a process without the socket"});
  }
  Holder& holder = *holder_;
  cancel();
  holder.onMet(std::move(request.pair), hello, user_.uid);
}

}  // namespace sdp::sockets
