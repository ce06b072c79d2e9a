// The messages that two processes exchange on a Unix socket: first to meet, and then to run their link.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "fabric/fabric.h"
#include "fabric/os/descriptor.h"
#include "fabric/os/poller.h"

namespace sdp::shm {

// Fields are in the host's byte order. Each type uses only those that are named beside it.
struct ControlMessage {
  static constexpr uint32_t kMagic = 0x32504453;  // "SDP2"

  enum class Type : uint8_t {
    kClaim,       // process, value: a ticket. With the proof.
    kRefusal,     // cause. On a link also value: the ticket of a kOpen that will not come.
    kLink,        // process, to: the scale, value: 1 if a doorbell follows. With the first segment, and that.
    kOpen,        // from, value: the ticket, data: the Hello. With the proof.
    kAccept,      // from, to, data: the HelloAck
    kReject,      // to, cause
    kAlert,       // to
    kHandBack,    // to, value: 1 if it is the last part. The bytes follow in the same packet.
    kAddSegment,  // to: its index, value: its size. With the segment.
    kSegmentAnswer,  // to: its index, value: 1 if it has been mapped
    kRemoveSegment,  // to: its index
    kRetire,         // the sender will open nothing more on this link
  };

  uint32_t magic = kMagic;
  Type type{};
  Cause cause = Cause::kNone;
  uint16_t dataSize = 0;
  uint32_t from = 0;
  uint32_t to = 0;
  uint64_t process = 0;
  uint64_t value = 0;
  std::array<std::byte, 200> dataBytes{};

  Bytes data() const { return std::span(dataBytes).first(dataSize); }
  void setData(Bytes bytes);
};
static_assert(sizeof(ControlMessage) == 232 && kMaxReplyData <= sizeof(ControlMessage::dataBytes));

// Room for a message with the longest part of a hand-back.
using ControlPacket = std::array<std::byte, sizeof(ControlMessage) + (32 << 10)>;

// Why a peer said no, in this end's terms.
Failure refusalOf(Cause cause);

// A connected SOCK_SEQPACKET socket. What the kernel has no room for waits here, in order.
class ControlSocket {
 public:
  struct Received {
    ControlMessage message;
    // One that is missing, because either process had no room for it, is an empty Descriptor.
    std::array<Descriptor, 2> descriptors;
    Bytes rest{};  // of its packet
  };

  ControlSocket(Poller& poller, Descriptor socket) : poller_(poller), socket_(std::move(socket)) {}
  ControlSocket(const ControlSocket&) = delete;
  ControlSocket& operator=(const ControlSocket&) = delete;
  ~ControlSocket();

  // The watcher must call receive() until that gives nothing.
  [[nodiscard]] bool setWatcher(Poller::Watcher& watcher);
  const Descriptor& socket() const { return socket_; }

  void send(const ControlMessage& message, Descriptor first = {}, Descriptor second = {});
  bool hasQueue() const { return !waiting_.empty(); }
  // False if there is no room for it now. The watcher is then called once there is.
  bool trySendPacket(Bytes packet);
  // Nothing if no message waits, or if the socket is now closed().
  std::optional<Received> receive(ControlPacket* room = nullptr);
  // The peer has hung up, or has sent something that is no message.
  bool closed() const { return closed_; }

 private:
  bool trySend(const Received& outgoing);
  void awaitRoom(bool awaits);
  void sendWaiting();

  Poller& poller_;
  Descriptor socket_;
  Poller::Watcher* watcher_ = nullptr;
  std::deque<Received> waiting_;
  bool closed_ = false;
  bool awaitsRoom_ = false;
};

}  // namespace sdp::shm
