#include <sys/socket.h>

#include <cstring>

#include "fabric/os/system_failure.h"
#include "fabric/os/unix_socket.h"
#include "fabric/os/untrusted.h"
#include "fabric/shm/link.h"
#include "fabric/shm/links.h"

namespace sdp::shm {
namespace {

using Type = ControlMessage::Type;

constexpr uint32_t kTrimsUntilRetired = 3;
constexpr uint32_t kTrimsUntilClosed = 5;  // for a peer that doesn't answer
// So that one talkative peer can't keep the others waiting.
constexpr int kMessagesPerTurn = 64;

}  // namespace

Failure Link::begin(std::unique_ptr<ControlSocket>& control) {
  Descriptor file;
  Descriptor peersBell;
  if (Failure failure = memory_.open(file)) return failure;
  if (Failure failure = openDoorbell(peersBell)) return failure;
  if (Failure failure = watch(control)) return failure;
  control_->send({.type = Type::kLink, .to = layout().scale, .process = links_.processId(), .value = 1},
                 std::move(file), std::move(peersBell));
  return {};
}

// One pair of sockets serves both ways, unless the peer is another user's. That may have kept a copy of the
// end that it sent, and could so change what is there between a peek and a read.
Failure Link::answer(std::unique_ptr<ControlSocket>& control, ControlSocket::Received& first) {
  if (!first.descriptors[1]) return {Cause::kDescriptors, EMFILE};
  (isOtherUser_ ? peersDoorbell_ : doorbell_) = std::move(first.descriptors[1]);
  Descriptor file;
  Descriptor peersBell;
  if (Failure failure = memory_.open(file)) return failure;
  if (Failure failure = attachPeer(first.descriptors[0])) return failure;
  if (Failure failure = isOtherUser_ ? openDoorbell(peersBell) : Failure{}) return failure;
  if (Failure failure = watch(control)) return failure;
  control_->send({.type = Type::kLink, .value = isOtherUser_}, std::move(file), std::move(peersBell));
  return {};
}

Failure Link::openDoorbell(Descriptor& peersEnd) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return systemFailure("socketpair");
  doorbell_ = Descriptor::exposed(ends[0]);
  peersEnd = Descriptor(ends[1]);
  keepUrgentBytesInline(doorbell_.get());
  return {};
}

Failure Link::onAnswer(ControlSocket::Received& received) {
  if (received.message.type != Type::kLink) return refusalOf(received.message.cause);
  peersDoorbell_ = std::move(received.descriptors[1]);
  if (received.message.value != 0 && !peersDoorbell_) return {Cause::kDescriptors, EMFILE};
  return attachPeer(received.descriptors[0]);
}

Failure Link::watch(std::unique_ptr<ControlSocket>& control) {
  ring_.attach(memory_.own());
  if (!links_.doorbells().watchArrivals(doorbell_.get(), doorbellWatcher_) ||
      !control->setWatcher(controlWatcher_))
    return systemFailure("epoll_ctl");
  control_ = std::move(control);
  return {};
}

Failure Link::attachPeer(const Descriptor& file) {
  if (!file) return {Cause::kDescriptors, EMFILE};
  if (Failure failure = memory_.mapPeer(file)) return failure;
  ring_.attachPeer(memory_.peer());
  return {};
}

void Link::send(const ControlMessage& message, Descriptor descriptor) {
  if (!closed()) control_->send(message, std::move(descriptor));
}

void Link::onControl() {
  links_.onActive(*this);
  for (int count = 0; count < kMessagesPerTurn && !closed(); count++) {
    std::optional<ControlSocket::Received> received = control_->receive(&links_.packet());
    if (!received && control_->closed()) return shutDown({Cause::kBroken, ECONNRESET});
    if (!received) break;
    if (!handle(*received)) return shutDown({Cause::kProtocol, EPROTO, "a bad message on the link"});
  }
  sendHandBacks();
}

void Link::beginHandBack(uint32_t id) {
  handBacks_.push_back({id, 0});
  sendHandBacks();
}

void Link::sendHandBacks() {
  const MutableBytes packet = links_.packet();
  const MutableBytes room = packet.subspan(sizeof(ControlMessage));
  while (!handBacks_.empty() && !closed()) {
    auto& [id, offset] = handBacks_.front();
    const End* end = find(id);
    size_t size = 0;
    if (end != nullptr && end->pair != nullptr) {
      size = end->pair->copyHandBack(offset, room);
      const ControlMessage message{.type = Type::kHandBack, .to = end->peerId, .value = size < room.size()};
      std::memcpy(packet.data(), &message, sizeof message);
      if (!control_->trySendPacket(packet.first(sizeof message + size))) return;
    }
    offset += size;
    if (size < room.size()) handBacks_.erase(handBacks_.begin());
  }
}

// False if the peer has broken the rules.
bool Link::handle(ControlSocket::Received& received) {
  const auto& [message, descriptors, rest] = received;
  if (!ring_.hasPeer()) {
    if (const Failure failure = onAnswer(received)) shutDown(failure);
    return true;
  }
  End* end = find(message.to);
  Pair* pair = end != nullptr ? end->pair : nullptr;
  switch (message.type) {
    case Type::kOpen: return onOpen(message, descriptors[0]);
    case Type::kRefusal: links_.onRefusal(message.value, message.cause); return true;
    case Type::kAccept: return end != nullptr && onAccept(*end, message);
    case Type::kReject:
      if (end == nullptr || end->peerId != 0) return false;
      onPeerClosed(*end, refusalOf(message.cause));
      return true;
    case Type::kAlert:
      if (message.to == 0) emptyDoorbell();
      if (pair != nullptr) pair->onNudge();
      if (end != nullptr && !std::exchange(end->alerted, true)) alertIfClosed(*end);
      return true;
    case Type::kHandBack:
      if (pair != nullptr) pair->onHandedBack(rest, message.value != 0);
      return true;
    case Type::kSegmentAnswer:
      for (const End& each : ends_) {
        if (each.pair != nullptr) each.pair->onRoom();
      }
      [[fallthrough]];
    case Type::kAddSegment:
    case Type::kRemoveSegment: return memory_.handle(*control_, message, descriptors[0]);
    case Type::kRetire:
      peerRetired_ = true;
      links_.requestTrim();
      if (inUse_ == 0) shutDown({Cause::kBroken, ECONNRESET});
      return true;
    default: return false;
  }
}

bool Link::onOpen(const ControlMessage& message, const Descriptor& proof) {
  if (message.from == 0) return false;
  if (inUse_ == layout().slotCount()) poll();
  const bool hasSlot = inUse_ < layout().slotCount();
  if (!hasSlot || !links_.mayOpenStream(peer_)) {
    send({.type = Type::kReject, .cause = hasSlot ? Cause::kMemoryLimit : Cause::kBusy, .to = message.from});
    return true;
  }
  End& end = allocateEnd();
  end.peerId = message.from;
  auto pair = std::make_unique<Pair>(shared_from_this(), end.id);
  end.pair = pair.get();
  links_.onRequest(message.value, {std::move(pair), message.data(), proof, peer_.uid});
  return true;
}

bool Link::onAccept(End& end, const ControlMessage& message) {
  if (end.peerId != 0 || message.from == 0) return false;
  end.peerId = message.from;
  end.pair != nullptr ? end.pair->onAccepted(message.data()) : signal(end.id, Entry::Kind::kClose);
  if (peerHasClosed(end)) {
    drainRing();
    onPeerClosed(end);
  }
  return true;
}

// The memory stays mapped until the last pair has gone, since unread messages lie in it.
void Link::shutDown(const Failure& failure) {
  if (ring_.hasPeer()) drainRing();
  control_.reset();
  links_.doorbells().forget(doorbell_.get());
  emptyDoorbell();
  doorbell_ = {};
  peersDoorbell_ = {};
  for (End& end : ends_) onPeerClosed(end, failure);
  links_.onClosed();
}

// To the peer this is like a death. It keeps its mapping of all that it was sent, and a stream that it is
// opening stays on TCP.
void Link::closeIfUnused() {
  if (!closed() && inUse_ == closing_) shutDown({Cause::kBroken, ECONNRESET});
}

bool Link::needsTrim() const { return !closed() && (memory_.needsTrim() || closing_ > 0 || inUse_ == 0); }

// Closing an idle link outright could cross a kOpen. So this side only promises to open nothing more, and the
// peer closes the link once it has nothing on it either.
void Link::trim() {
  if (closed()) return;
  poll();
  reclaimNext(ends_.size());
  memory_.trim(*control_);
  if (inUse_ > 0) return;
  if (peerRetired_ || idleTrims_ >= kTrimsUntilClosed) return shutDown({Cause::kBroken, ECONNRESET});
  if (++idleTrims_ >= kTrimsUntilRetired && !std::exchange(retired_, true)) send({.type = Type::kRetire});
}

}  // namespace sdp::shm
