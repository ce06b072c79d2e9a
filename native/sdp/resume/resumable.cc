#include "sdp/resume/resumable.h"

#include <algorithm>
#include <utility>

#include "sdp/resume/registry.h"
#include "sdp/resume/session.h"

namespace sdp::resume {
namespace {

constexpr Time kJoinTimeout = std::chrono::seconds(4);
// Node has TCP send ten probes, a second apart.
constexpr Time kKeepAliveProbing = std::chrono::seconds(10);
constexpr uint32_t kShortestContact = kHeaderSize + sizeof(Secret) + Contact::kFixedSize;

}  // namespace

Resumable::Resumable(Registry& registry, const Parts& parts, Role role, const Tuning& tuning, Ticket ticket)
    : registry_(registry), parts_(parts), role_(role), tuning_(tuning), ticket_(std::move(ticket)) {}

std::unique_ptr<Resumable> Resumable::forServer(Registry& registry, const Parts& parts,
                                                const Tuning& tuning) {
  if (!registry.listen()) return nullptr;
  Ticket ticket{registry.newId(), registry.newSecret(),
                registry.contactFor(parts.channel.pair().localAddress())};
  auto stream = std::make_unique<Resumable>(registry, parts, Role::kServer, tuning, std::move(ticket));
  stream->registered_ = registry.add(*stream);
  return stream;
}

void Resumable::start() {
  registered_ = registry_.listen() && registry_.add(*this);
  if (!registered_) return;
  const QueuePair& pair = parts_.channel.pair();
  Session& session = registry_.clientSession(pair.localAddress(), pair.peerAddress(), ticket_.server.process);
  session.onContact(std::exchange(ticket_.server, {}));
  enter(session);
  contactDue_ = true;
}

void Resumable::enter(Session& session) {
  session_ = &session;
  member_ = &session.add(*this);
  ticket_.server = {};
}

void Resumable::stop() {
  if (session_ != nullptr) std::exchange(session_, nullptr)->remove(*member_);
  if (std::exchange(registered_, false)) registry_.remove(*this);
  addressClaim_.reset();
  contactDue_ = false;
}

// Contact.

void Resumable::sendContact() {
  Channel& channel = parts_.channel;
  if (channel.credits().available() < Credits::kForControl) return;
  const Contact contact = session_->ownContact();
  const size_t body = std::min<size_t>(sizeof(Secret) + contact.size(), parts_.send.payloadLimit());
  const MutableBytes message = channel.begin(kShortestContact, kHeaderSize + body);
  if (message.empty()) return;
  std::ranges::copy(session_->secret(), &message[kHeaderSize]);
  encodeContact(contact, message.subspan(kHeaderSize + sizeof(Secret)));
  channel.commit(Mid::kContact, {}, message);
  contactDue_ = false;
}

const char* Resumable::onContact(Bytes body) {
  if (kHeaderSize + body.size() < kShortestContact) return "a Contact that is too short";
  if (!started()) {
    // Only a client's first message can begin it.
    if (role_ == Role::kClient ||
        parts_.channel.credits().lastReceived() != parts_.settings.firstSequence + 1)
      return "a Contact out of place";
    Secret secret;
    std::ranges::copy(body.first(secret.size()), secret.begin());
    const QueuePair& pair = parts_.channel.pair();
    enter(registry_.serverSession(pair.localAddress(), pair.peerAddress(), secret));
  }
  session_->onContact(decodeContact(body.subspan(sizeof(Secret))));
  return nullptr;
}

// Leaving a path.

void Resumable::leavePath() {
  if (phase_ != Phase::kOnPath && phase_ != Phase::kJoining) return;
  phase_ = Phase::kLeaving;
  parts_.channel.pair().disconnect();
}

void Resumable::onPeerLostPath() {
  peerLostPath_ = phase_ == Phase::kOnPath || phase_ == Phase::kJoining;
  parts_.task.wake();
}

// If anything else was in flight, the last keep-alive may well have been answered.
bool Resumable::onlyProbeCanHaveFailed(const Failure& failure) const {
  bool others = parts_.recv.pulling();
  parts_.channel.forEachUnconfirmed([&](const Message&, Bytes) { others = true; });
  return phase_ == Phase::kOnPath && failure.error == ETIMEDOUT && !others;
}

void Resumable::onPathClosed(const Failure& failure) {
  if (probedAt_ != kNever && onlyProbeCanHaveFailed(failure))
    keepAliveEndsAt_ = probedAt_ + kKeepAliveProbing;
  // This end leaves a path of its own accord only if the server has lost it, or for a better one.
  if (!failure_) failure_ = phase_ == Phase::kLeaving ? Failure{Cause::kBroken, ETIMEDOUT} : failure;
  phase_ = Phase::kLeft;
  parts_.task.wake();
}

void Resumable::dropPath() {
  if (!addressClaim_ && pathNumber_ == 0) addressClaim_ = parts_.channel.pair().takeAddressClaim();
  const bool keptOutput = parts_.send.suspend();
  if (!parts_.recv.suspend() || !keptOutput) fail({Cause::kSystem, ENOMEM});
  parts_.channel.suspend();
  awaitsPosition_ = false;
  phase_ = Phase::kPaused;
}

void Resumable::pause(Time now) {
  const bool wasUnanswered = awaitsPosition_;
  dropPath();
  joining_.stop();
  const bool stuck = wasUnanswered || progressAtResume_ == progress();
  // A path that connects and then fails at the first large packet must not keep a stream waiting for ever.
  if (stuck && resumedInVain_ && parts_.send.leftBytesOnPath() && !pauseLimit_.running())
    pauseLimit_ = lastPauseLimit_;
  if (!pauseLimit_.running()) pauseLimit_.start(parts_.settings.resumeTimeout);
  if (keepAliveEndsAt_ < now) keepAliveEndsAt_ = kNever;
  session_->onChange(*member_);
}

void Resumable::onKeepAliveDue(Time now) {
  if (displaced())
    keepAliveEndsAt_ = std::min(keepAliveEndsAt_, now + kKeepAliveProbing);
  else
    probedAt_ = now;
}

void Resumable::fail(Failure failure) {
  if (!fatal_) fatal_ = std::move(failure);
  parts_.task.wake();
}

Failure Resumable::run(Time now) {
  if (std::exchange(peerLostPath_, false)) leavePath();
  if (phase_ == Phase::kLeft) pause(now);
  if (fatal_ || !displaced()) return fatal_;
  if (joining_.expired(now)) {
    joining_.stop();
    leavePath();
  }
  if (now >= keepAliveEndsAt_) {
    keepAliveEndsAt_ = kNever;
    // As on TCP, where it is the retransmissions that give up on a connection with bytes to send.
    if (parts_.send.idle()) return {Cause::kBroken, ETIMEDOUT};
  }
  if (!pauseLimit_.expired(now)) return {};
  parts_.channel.counters().resumeTimeouts++;
  return failure_;
}

Time Resumable::deadline() const {
  return displaced() ? std::min({pauseLimit_.deadline(), joining_.deadline(), keepAliveEndsAt_}) : kNever;
}

// Joining the next.

bool Resumable::admitPathNumber(uint32_t number) {
  if (number <= highestNumber_) return false;
  highestNumber_ = number;
  return true;
}

bool Resumable::join(NewPath path) {
  Channel& channel = parts_.channel;
  path.pair->setEvents(parts_.events);
  channel.attach(std::move(path.pair));
  pathNumber_ = path.number;
  parts_.task.wake();
  const bool opened = !parts_.recv.reopen();
  channel.restart(parts_.settings.firstSequence, path.peerPosted);
  if (!opened || !sendPosition()) {
    dropPath();
    return false;
  }
  phase_ = Phase::kJoining;
  if (role_ == Role::kClient) {
    awaitsPosition_ = true;
    joining_.start(kJoinTimeout);
  } else if (Failure failure = resumeAt(path.peer)) {
    fail(std::move(failure));
  }
  return true;
}

// The client's goes into a buffer that the server keeps for it, and so stands outside the credits.
bool Resumable::sendPosition() {
  Channel& channel = parts_.channel;
  constexpr uint32_t kSize = Position::kMessageSize;
  const MutableBytes message = channel.begin(kSize, kSize);
  if (message.empty()) return false;
  encodePosition({parts_.recv.received(), parts_.recv.gotDisConn()}, ticket_.secret, role_, pathNumber_,
                 message);
  role_ == Role::kClient ? channel.commitOpening(Mid::kResume, message)
                         : channel.commit(Mid::kResume, {}, message);
  channel.pair().flush();
  return true;
}

Failure Resumable::onPosition(Bytes message) {
  awaitsPosition_ = false;
  const std::optional<Position> peer = decodePosition(message, ticket_.secret, Role::kServer, pathNumber_);
  return peer ? resumeAt(*peer) : Failure{Cause::kProtocol, EPROTO, "a new path that begins with no Resume"};
}

Failure Resumable::resumeAt(const Position& peer) {
  // Without that, it is the reader that holds the stream up.
  const bool pathAtFault = parts_.send.leftBytesOnPath();
  if (Failure failure = parts_.send.resume(peer.received, peer.gotDisConn)) return failure;
  resumedInVain_ = std::exchange(progressAtResume_, progress()) == progress() && pathAtFault;
  // The path may have been given up while the answer was on its way.
  if (phase_ != Phase::kJoining) return {};
  phase_ = Phase::kOnPath;
  failure_ = {};
  lastPauseLimit_ = std::exchange(pauseLimit_, {});
  joining_.stop();
  probedAt_ = keepAliveEndsAt_ = kNever;
  // The peer may have missed the flag of a close.
  parts_.channel.oweMessage();

  moves_++;
  parts_.channel.counters().movesToRdma++;
  session_->onChange(*member_);
  return {};
}

}  // namespace sdp::resume
