#include "socket/rdma/direct_stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstring>

#include "fabric/os/socket_address.h"

namespace sdp::sockets {
namespace {

// Bytes that stay unread for so long move to the heap, so that the peer can go on sending.
constexpr Time kPausedAfter = std::chrono::milliseconds(5);
// Short pieces of one write share messages of up to this size.
constexpr size_t kLargestGathered = 64 << 10;

}  // namespace

Descriptor openPlaceholder() {
  return Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Failure DirectStream::dial(Stack& stack, const Dialer::Plan& plan, Descriptor tcp) {
  tcp_ = std::move(tcp);
  destination_ = plan.options.peer;
  dialer_ = &stack.create<Dialer>(fabric_, plan, static_cast<Dialer::Client&>(*this));
  return dialer_->earlyFailure();
}

void DirectStream::onConnected(Connection& connection) {
  dialer_ = nullptr;
  connection_ = &connection;
  connection.setOwner(*this);
  tcp_ = {};
  applyKeepAlive();
  owner_.onWorkDue();
}

void DirectStream::onDialFailed(const Failure& failure) {
  dialer_ = nullptr;
  dialFailure_ = failure;
  owner_.onWorkDue();
  owner_.onReadinessChanged();
}

void DirectStream::onActivity(Connection& connection) {
  const uint32_t changes = connection.resizes() + connection.moves();
  if (std::exchange(changes_, changes) != changes ||
      (connection.unread() > 0 && !paused_ && !unreadFor_.running()))
    owner_.onWorkDue();
  owner_.onReadinessChanged();
}

void DirectStream::release() {
  if (dialer_ != nullptr) std::exchange(dialer_, nullptr)->cancel();
  if (Connection* connection = std::exchange(connection_, nullptr)) {
    fabric_.poll();  // bytes that have arrived are unread, and make the close a reset
    placeholder_.programResets() ? connection->abort() : connection->close();
  }
}

bool DirectStream::onSetOption(int level, int name, Bytes value) {
  int number = 0;
  std::memcpy(&number, value.data(), std::min(value.size(), sizeof number));
  if (level == SOL_SOCKET && name == SO_KEEPALIVE) keepsAlive_ = number != 0;
  if (level == IPPROTO_TCP && name == TCP_KEEPIDLE && number > 0)
    keepAliveIdle_ = std::chrono::seconds(number);
  applyKeepAlive();
  return level == SOL_SOCKET;
}

void DirectStream::applyKeepAlive() {
  if (connection_ != nullptr) connection_->setKeepAlive(keepsAlive_ ? keepAliveIdle_ : Time::zero());
}

int DirectStream::name(bool ofPeer, sockaddr* address, socklen_t* size) const {
  if (connection_ == nullptr) return -ENOTCONN;
  Address named = ofPeer ? connection_->peerAddress() : connection_->localAddress();
  if (mapsIpv4_ && std::exchange(named.family, Family::kIpv6) == Family::kIpv4)
    named.ip[10] = named.ip[11] = 0xff;
  const sockaddr_storage storage = toSockaddr(named);
  const socklen_t whole = named.family == Family::kIpv4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::memcpy(address, &storage, std::min(std::exchange(*size, whole), whole));
  return 0;
}

DirectStream::State DirectStream::state() const {
  return dialFailure_ ? State::kDeclined : dialer_ != nullptr ? State::kJoining : State::kJoined;
}

DirectStream::Status DirectStream::status() const {
  if (connection_ == nullptr) return {.transport = join::Transport::kRdma, .failure = dialFailure_};
  return {true, join::Transport::kRdma, connection_->moves(), connection_->resizes()};
}

DirectStream::Report DirectStream::report() const {
  if (connection_ == nullptr) return {.closed = true};
  return {connection_->info(), connection_->tuning(), connection_->state() == Connection::State::kClosed};
}

int64_t DirectStream::read(MutableBytes out) {
  if (connection_ == nullptr) return -ENOTCONN;
  if (connection_->unread() == 0) fabric_.poll();
  paused_ = false;
  unreadFor_.restart();
  if (const size_t count = connection_->read(out); count > 0 || out.empty())
    return static_cast<int64_t>(count);
  if (connection_->peerEnded()) return 0;
  return connection_->readError() != 0 ? -connection_->readError() : -EAGAIN;
}

int64_t DirectStream::writePiece(Bytes piece) {
  if (const int error = connection_->writeError()) return -error;
  if (connection_->sendHalf().blocked()) return -EAGAIN;
  const bool isLent = isTailOf(lent_, piece);
  const size_t count =
      connection_->write(piece, isLent ? SendHalf::Source::kStable : SendHalf::Source::kTransient);
  if (isLent && count == piece.size()) lent_ = {};
  return count > 0 ? static_cast<int64_t>(count) : -EAGAIN;
}

int64_t DirectStream::write(Gather& bytes) {
  if (connection_ == nullptr) return -ENOTCONN;
  int64_t done = 0;
  std::vector<std::byte> gathered;
  while (bytes.size() > 0) {
    bytes.skip(0);
    Bytes piece = bytes.front();
    if (piece.size() < std::min(bytes.size(), kLargestGathered)) {
      gathered.resize(std::min(bytes.size(), kLargestGathered));
      bytes.take(gathered);
      piece = gathered;
    } else {
      bytes.skip(piece.size());
    }
    const int64_t count = writePiece(piece);
    if (count < 0) return done > 0 ? done : count;
    done += count;
    if (static_cast<size_t>(count) < piece.size()) break;
  }
  return done;
}

int DirectStream::shutDown() {
  if (connection_ == nullptr) return -ENOTCONN;
  connection_->end();
  return 0;
}

DirectStream::Readiness DirectStream::readiness() {
  if (connection_ == nullptr) return {Ready::kNo, dialer_ != nullptr ? Ready::kNo : Ready::kYes};
  const bool readable =
      connection_->unread() > 0 || connection_->peerEnded() || connection_->readError() != 0;
  const bool writable = !connection_->sendHalf().blocked();
  // The placeholder is always writable, and never readable.
  return {readable ? Ready::kYes : Ready::kAsKernel, writable ? Ready::kAsKernel : Ready::kNo};
}

Time DirectStream::run(Time now) {
  if (connection_ == nullptr || connection_->unread() == 0 || paused_) {
    unreadFor_.stop();
  } else if (!unreadFor_.running()) {
    unreadFor_.start(kPausedAfter);
  }
  if (unreadFor_.expired(now)) {
    paused_ = true;
    unreadFor_.stop();
    connection_->wake();
  }
  return unreadFor_.deadline();
}

}  // namespace sdp::sockets
