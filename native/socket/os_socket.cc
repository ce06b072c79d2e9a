#include "socket/os_socket.h"

#include <fcntl.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <climits>
#include <vector>

#include "fabric/os/proc_file.h"
#include "fabric/os/socket_option.h"
#include "fabric/os/tcp_counts.h"

namespace sdp::sockets {
namespace {

constexpr int kCountingTries = 8;
constexpr size_t kSmallestRoom = 1024;
constexpr uint64_t kUsualSendLimit = 212'992;

bool readCounts(int fd, TcpCounts& counts) {
  socklen_t size = sizeof counts;
  return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &counts, &size) == 0 && size == sizeof counts;
}

size_t queued(int fd, int request) {
  int count = 0;
  return ioctl(fd, request, &count) == 0 ? count : 0;
}

int64_t resultOf(ssize_t count) { return count < 0 ? -errno : count; }
int clamped(size_t size) { return static_cast<int>(std::min<size_t>(size, INT_MAX / 2)); }

}  // namespace

bool OsSocket::keep() {
  if (!kept_) kept_ = Descriptor(fcntl(fd_, F_DUPFD_CLOEXEC, 3));
  if (kept_) fd_ = kept_.get();
  return bool(kept_);
}

bool OsSocket::isUnix() const { return getOption(fd_, SOL_SOCKET, SO_DOMAIN) == AF_UNIX; }

bool OsSocket::loadCounts() {
  TcpCounts before{};
  if (!readCounts(fd_, before)) return !shared_ || isUnix();
  for (int tries = 0; tries < kCountingTries; tries++) {
    const size_t unreadBytes = unread();
    const size_t unacknowledged = queued(fd_, TIOCOUTQ);
    TcpCounts now{};
    if (!readCounts(fd_, now)) return false;
    const bool steady = now.bytesReceived == before.bytesReceived && now.bytesAcked == before.bytesAcked &&
                        now.state == before.state;
    before = now;
    if (!steady) continue;
    const bool gotFin = now.state == TCP_CLOSE_WAIT;
    shutDown_ = now.state == TCP_FIN_WAIT1 || now.state == TCP_FIN_WAIT2;
    if (now.state != TCP_ESTABLISHED && !gotFin && !shutDown_) return false;
    received_ = now.bytesReceived - unreadBytes - (gotFin ? 1 : 0);
    sent_ = now.bytesSent - now.bytesRetransmitted + now.notSentBytes;
    // A packet that a local firewall dropped is counted twice above. This count is exact but for the SYN,
    // which it has at the connecting end alone. After a shutdown, no SDP byte will follow, so neither
    // matters.
    const uint64_t excess = now.bytesAcked + unacknowledged - sent_;
    countedSyn_ = excess == 1 ? 1 : 0;
    return shutDown_ || excess <= 1;
  }
  return false;
}

bool OsSocket::countOthersWrites() {
  TcpCounts before{};
  if (shutDown_ || !readCounts(fd_, before)) return false;
  const size_t unacknowledged = queued(fd_, TIOCOUTQ);
  // An acknowledgement between the two calls makes this too low, never too high.
  const uint64_t written = before.bytesAcked + unacknowledged;
  const bool mayWrite = before.state == TCP_ESTABLISHED || before.state == TCP_CLOSE_WAIT;
  if (!mayWrite || written <= sent_ + countedSyn_) return false;
  sent_ = written - countedSyn_;
  return true;
}

void OsSocket::reset() {
  const sockaddr nowhere{.sa_family = AF_UNSPEC, .sa_data = {}};
  if (connect(fd_, &nowhere, sizeof nowhere) != 0) shutdown(fd_, SHUT_RDWR);
}

int64_t OsSocket::send(const Gather& bytes) {
  std::span<const iovec> pieces = bytes.pieces();
  std::vector<iovec> rest;
  if (bytes.offset() > 0) {
    rest.assign(pieces.begin(), pieces.end());
    rest[0] = {static_cast<std::byte*>(rest[0].iov_base) + bytes.offset(), rest[0].iov_len - bytes.offset()};
    pieces = rest;
  }
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(pieces.data());
  message.msg_iovlen = pieces.size();
  const int64_t result = resultOf(sendmsg(fd_, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
  sent_ += std::max<int64_t>(result, 0);
  return result;
}

int64_t OsSocket::receive(MutableBytes out) {
  const int64_t result = resultOf(recv(fd_, out.data(), out.size(), MSG_DONTWAIT));
  received_ += std::max<int64_t>(result, 0);
  if (result > 0 && acknowledgeAtOnce_) setOption(fd_, IPPROTO_TCP, TCP_QUICKACK, 1);
  return result;
}

int64_t OsSocket::peek(MutableBytes out) {
  return resultOf(recv(fd_, out.data(), out.size(), MSG_DONTWAIT | MSG_PEEK));
}

int64_t OsSocket::peek() {
  std::byte first{};
  return peek({&first, 1});
}

size_t OsSocket::unread() { return queued(fd_, FIONREAD); }

int OsSocket::shutDown() {
  shutDown_ = true;
  return shutdown(fd_, SHUT_WR) == 0 ? 0 : -errno;
}

void OsSocket::setResetOnClose(bool on) {
  on = on || insistsOnReset_;
  if (on == programsLinger_.has_value()) return;
  if (on) programsLinger_ = getOption<linger>(fd_, SOL_SOCKET, SO_LINGER);
  setOption(fd_, SOL_SOCKET, SO_LINGER, on ? linger{1, 0} : *std::exchange(programsLinger_, std::nullopt));
}

// SO_RCVBUF is capped far lower, and would turn off the kernel's own tuning. But TCP also grows the buffer to
// hold a low-water mark, up to half of tcp_rmem's maximum, and keeps that size when the mark is put back.
void OsSocket::makeRoomToReceive(size_t size) {
  const int mark = getOption(fd_, SOL_SOCKET, SO_RCVLOWAT);
  setOption(fd_, SOL_SOCKET, SO_RCVLOWAT, clamped(2 * size + (1 << 20)));
  setOption(fd_, SOL_SOCKET, SO_RCVLOWAT, mark);
}

// This turns off TCP's own tuning, so it leaves alone a buffer which that has taken further already. A Unix
// socket's unread bytes count against their sender alone.
void OsSocket::makeRoomToSend(size_t size) {
  const size_t half = getOption(fd_, SOL_SOCKET, SO_SNDBUF) / 2;
  if (isUnix() || half < mostSendRoom()) setOption(fd_, SOL_SOCKET, SO_SNDBUF, clamped(size + half));
}

bool OsSocket::onProgramLinger(linger value) {
  if (programsLinger_) programsLinger_ = value;
  return !programsLinger_;
}

void OsSocket::insistOnReset(bool on) {
  insistsOnReset_ = on;
  setResetOnClose(on);
}

linger OsSocket::programsLinger() const {
  return programsLinger_ ? *programsLinger_ : getOption<linger>(fd_, SOL_SOCKET, SO_LINGER);
}

bool OsSocket::programResets() const {
  const linger value = programsLinger();
  return value.l_onoff != 0 && value.l_linger == 0;
}

int64_t OsSocket::sendUrgent(std::byte byte) {
  return resultOf(::send(fd_, &byte, 1, MSG_OOB | MSG_DONTWAIT | MSG_NOSIGNAL));
}

std::optional<std::byte> OsSocket::peekUrgent() {
  std::byte byte{};
  return recv(fd_, &byte, 1, MSG_OOB | MSG_PEEK | MSG_DONTWAIT) == 1 ? std::optional(byte) : std::nullopt;
}

void OsSocket::dropUrgent() {
  std::byte byte{};
  recv(fd_, &byte, 1, MSG_OOB | MSG_DONTWAIT);
  // Nagle's algorithm holds the peer's next frame until then.
  acknowledgeAtOnce_ = true;
  setOption(fd_, IPPROTO_TCP, TCP_QUICKACK, 1);
}

bool OsSocket::atMark() { return sockatmark(fd_) == 1; }
bool OsSocket::isOver() { return getOption<uint8_t>(fd_, IPPROTO_TCP, TCP_INFO) == TCP_CLOSE; }
size_t OsSocket::unacknowledged() { return queued(fd_, TIOCOUTQ); }

// The kernel counts its own structures against the buffer too.
size_t OsSocket::sendRoom() {
  const auto memory = getOption<std::array<uint32_t, SK_MEMINFO_VARS>>(fd_, SOL_SOCKET, SO_MEMINFO);
  const size_t free =
      memory[SK_MEMINFO_SNDBUF] - std::min(memory[SK_MEMINFO_SNDBUF], memory[SK_MEMINFO_WMEM_QUEUED]);
  return free < kSmallestRoom ? 0 : free / 2;
}

size_t OsSocket::receiveRoom() { return getOption(fd_, SOL_SOCKET, SO_RCVBUF) / 2; }

// SO_SNDBUF gives twice the limit, of which half is for those structures.
size_t OsSocket::mostSendRoom() {
  static const size_t limit =
      readNumbers("/proc/sys/net/core/wmem_max").value_or(std::vector<uint64_t>{kUsualSendLimit}).at(0);
  return limit;
}

}  // namespace sdp::sockets
