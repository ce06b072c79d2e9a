#pragma once

#include <deque>
#include <vector>

#include "fabric/tcp/frame_writer.h"
#include "fabric/tcp/scheduler.h"

namespace sdp::tcp {

class Multiplexer;

// One queue pair of a link. Once closed it has left the link, and may outlive it.
class Pair final : public QueuePair, Job, FrameWriter::Sender {
 public:
  // The dialling side.
  Pair(Multiplexer& link, PairId id, QueuePairEvents& events);
  // A request, which holds `requestToken` until it is answered.
  Pair(Multiplexer& link, PairId id, std::shared_ptr<void> requestToken);
  ~Pair() override;

  void connect(Bytes request) override { sendPrivateData(State::kRouted, request); }
  Failure open(QueuePairEvents& events) override;
  void accept(Bytes reply) override { sendPrivateData(State::kRequested, reply); }
  void reject(Cause cause) override;

  Address localAddress() const override { return local_; }
  Address peerAddress() const override { return peer_; }
  Tuning tuning() const override { return {}; }

  Failure allocate(uint32_t size, Buffer& buffer) override;
  void release(Buffer buffer) override { delete[] buffer.data; }
  void postReceive(Buffer buffer) override { posted_.push_back(buffer); }

  MutableBytes beginSend(uint32_t least, uint32_t wanted) override;
  void commitSend() override;
  void flush() override;
  bool drained() override;

  std::optional<RemoteRange> expose(Bytes /*bytes*/) override { return std::nullopt; }
  void revoke() override {}
  void postRead(Buffer into, uint32_t length, RemoteRange from) override;

  void probe() override;

  bool keepSends() override { return true; }
  void forEachKeptSend(const std::function<void(Bytes)>& visit) override { sends_.forEach(visit); }
  void disconnect() override;
  void setEvents(QueuePairEvents& events) override { events_ = &events; }

  // The rest is for the link. These two are as in FrameReader::Sink.
  std::byte* bufferFor(uint32_t length);
  [[nodiscard]] bool onFrame(const FrameHeader& header, Bytes body);

  bool established() const { return state_ == State::kEstablished; }
  // Tells the peer, and raises onClosed later.
  void close(Failure failure);

 private:
  enum class State : uint8_t {
    kRouting,
    kRouted,
    kConnecting,
    kRequested,
    kAccepting,  // until the dialler's first acknowledgement
    kEstablished,
    kClosed,
  };

  Pair(Multiplexer& link, PairId id, State state);

  void run() override;
  Control takeControl() override;
  KeptSends& sends() override { return sends_; }

  void sendPrivateData(State from, Bytes privateData);
  void onAccept(Bytes reply);
  void onMessage(uint32_t length);
  [[nodiscard]] bool onAcknowledge(uint32_t total);
  void onPeerLeft(Failure failure);
  void detach(FrameType finalType, uint32_t value);

  Multiplexer* link_;  // null once closed
  const PairId id_;
  const Address local_;
  const Address peer_;
  State state_;
  QueuePairEvents* events_ = nullptr;
  Failure failure_;  // until it is raised
  std::shared_ptr<void> requestToken_;
  std::vector<std::byte> privateData_;
  std::deque<Buffer> posted_;
  KeptSends sends_;
  uint32_t received_ = 0;
  bool knownToPeer_ = false;
  bool owesProgress_ = false;
};

}  // namespace sdp::tcp
