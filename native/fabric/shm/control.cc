#include "fabric/shm/control.h"

#include <sys/socket.h>

#include <algorithm>

#include "fabric/os/unix_socket.h"

namespace sdp::shm {
namespace {

// Several for each connection of a full link. A peer that provokes more, and reads none, is cut off.
constexpr size_t kMostWaiting = 4096;
// Later ones go without their descriptors, which would otherwise stay open here.
constexpr size_t kMostWaitingWithDescriptors = 4;

// Any other failure shows as a hang-up at the next receive().
bool mustWait(int error) { return error == EAGAIN || error == ENOBUFS || error == ENOMEM; }

}  // namespace

void ControlMessage::setData(Bytes bytes) {
  dataSize = static_cast<uint16_t>(bytes.size());
  std::ranges::copy(bytes, dataBytes.begin());
}

Failure refusalOf(Cause cause) {
  switch (cause) {
    case Cause::kOtherUser: return {cause, ECONNREFUSED, "the peer does not allow this user"};
    case Cause::kDescriptors: return {Cause::kServerDescriptors, ECONNREFUSED};
    case Cause::kBusy:
    case Cause::kLockedMemory:
    case Cause::kMemoryLimit:
    case Cause::kUnverified:
    case Cause::kSystem: return {cause, ECONNREFUSED, "at the peer"};
    default: return {Cause::kNoListener, ECONNREFUSED};
  }
}

ControlSocket::~ControlSocket() {
  if (watcher_ != nullptr) poller_.forget(socket_.get());
  // A forked child may have a copy of the descriptor, which would keep the peer from seeing the close.
  shutdown(socket_.get(), SHUT_RDWR);
}

bool ControlSocket::setWatcher(Poller::Watcher& watcher) {
  if (std::exchange(watcher_, &watcher) == nullptr) return poller_.watch(socket_.get(), watcher);
  poller_.watchForRoom(socket_.get(), watcher, awaitsRoom_);
  return true;
}

void ControlSocket::send(const ControlMessage& message, Descriptor first, Descriptor second) {
  Received outgoing{message, {std::move(first), std::move(second)}};
  if (waiting_.empty() && trySend(outgoing)) return;
  if (waiting_.size() >= kMostWaiting) return void(shutdown(socket_.get(), SHUT_RDWR));
  if (waiting_.size() >= kMostWaitingWithDescriptors) outgoing.descriptors = {};
  waiting_.push_back(std::move(outgoing));
  awaitRoom(true);
}

void ControlSocket::awaitRoom(bool awaits) {
  if (std::exchange(awaitsRoom_, awaits) != awaits && watcher_ != nullptr)
    poller_.watchForRoom(socket_.get(), *watcher_, awaits);
}

bool ControlSocket::trySendPacket(Bytes packet) {
  const bool isSent = waiting_.empty() && !mustWait(sendMessage(socket_, packet).error);
  if (!isSent) awaitRoom(true);
  return isSent;
}

bool ControlSocket::trySend(const Received& outgoing) {
  const Bytes bytes = std::as_bytes(std::span(&outgoing.message, 1));
  const std::array<int, 2> numbers{outgoing.descriptors[0].get(), outgoing.descriptors[1].get()};
  const size_t count = std::ranges::count_if(numbers, [](int fd) { return fd >= 0; });
  int error = sendMessage(socket_, bytes, std::span(numbers).first(count)).error;
  // The user has too many descriptors on their way. Every receiver copes with a missing one.
  if (error == ETOOMANYREFS) error = sendMessage(socket_, bytes).error;
  return !mustWait(error);
}

void ControlSocket::sendWaiting() {
  while (!waiting_.empty() && trySend(waiting_.front())) waiting_.pop_front();
  if (waiting_.empty()) awaitRoom(false);
}

std::optional<ControlSocket::Received> ControlSocket::receive(ControlPacket* room) {
  if (closed_) return std::nullopt;
  sendWaiting();
  Received result;
  const MutableBytes header = std::as_writable_bytes(std::span(&result.message, 1));
  const MutableBytes bytes = room != nullptr ? MutableBytes(*room) : header;
  sdp::Received got = receiveUntrusted(socket_, bytes);
  // A peer that closes with messages unread causes this error once, ahead of the messages that it had sent.
  if (got.size < 0 && errno == ECONNRESET) got = receiveUntrusted(socket_, bytes);
  if (got.wouldBlock()) return std::nullopt;
  if (room != nullptr) std::ranges::copy(bytes.first(header.size()), header.begin());
  closed_ = got.size < std::ssize(header) || result.message.magic != ControlMessage::kMagic ||
            result.message.dataSize > result.message.dataBytes.size();
  if (closed_) return std::nullopt;
  result.rest = bytes.first(got.size).subspan(header.size());
  for (size_t i = 0; i < std::min(got.descriptors.size(), result.descriptors.size()); i++)
    result.descriptors[i] = std::move(got.descriptors[i]);
  return result;
}

}  // namespace sdp::shm
