#pragma once

#include <sys/socket.h>

#include <optional>

#include "fabric/os/descriptor.h"
#include "sdp/framed/tcp.h"

namespace sdp::sockets {

// A stream's real socket. The descriptor is the program's, until keep().
class OsSocket final : public framed::TcpSocket {
 public:
  explicit OsSocket(int fd) : fd_(fd) {}

  int descriptor() const { return fd_; }
  // Goes on through a duplicate, since the program's descriptor is about to be closed or replaced.
  [[nodiscard]] bool keep();
  // A socket may have carried bytes before it came here. This takes the counts from the kernel, and is false
  // if that can't give them exactly. A Unix socket has none, so it must be counted here from its start.
  [[nodiscard]] bool loadCounts();
  // Another holder may have used it. Until then, the counts kept here will do where the kernel gives none, as
  // under qemu-user and before Linux 4.19.
  void onShared() { shared_ = true; }
  // While replies take SDP, no packet carries an acknowledgement back. TCP would send one after 40 ms, and
  // Nagle's algorithm would hold the peer's next overflow until then. With this on, each read sends one.
  void setAcknowledgeAtOnce(bool on) { acknowledgeAtOnce_ = on && !isUnix(); }
  bool isShutDown() const override { return shutDown_; }
  // The program sets SO_LINGER. False if the kernel must not hear of that yet.
  bool onProgramLinger(linger value);
  linger programsLinger() const;
  int64_t peek(MutableBytes out);
  // While this is on, setResetOnClose(false) has no effect.
  void insistOnReset(bool on);
  // Resets the connection now, for all of its holders.
  void reset();

  uint64_t sent() const override { return sent_; }
  uint64_t received() const override { return received_; }
  bool countOthersWrites() override;
  int64_t send(const Gather& bytes) override;
  int64_t receive(MutableBytes out) override;
  int64_t peek() override;
  size_t unread() override;
  int shutDown() override;
  void setResetOnClose(bool on) override;
  void makeRoomToReceive(size_t size) override;
  void makeRoomToSend(size_t size) override;
  int64_t sendUrgent(std::byte byte) override;
  std::optional<std::byte> peekUrgent() override;
  void dropUrgent() override;
  bool atMark() override;
  bool isOver() override;
  size_t unacknowledged() override;
  size_t sendRoom() override;
  size_t receiveRoom() override;
  size_t mostSendRoom() override;
  bool programResets() const override;

 private:
  bool isUnix() const;

  int fd_;
  Descriptor kept_;
  std::optional<linger> programsLinger_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  uint8_t countedSyn_ = 0;  // 1 where the kernel counts its SYN among the bytes acknowledged
  bool shutDown_ = false;
  bool shared_ = false;
  bool insistsOnReset_ = false;
  bool acknowledgeAtOnce_ = false;
};

}  // namespace sdp::sockets
