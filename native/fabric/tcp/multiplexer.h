#pragma once

#include <unordered_map>

#include "fabric/tcp/fabric_state.h"
#include "fabric/tcp/frame_reader.h"
#include "fabric/tcp/frame_writer.h"
#include "fabric/tcp/stall_detector.h"

namespace sdp::tcp {

class Pair;

// The queue pairs of a link that is up, and their frames.
class Multiplexer final : FrameReader::Sink {
 public:
  static constexpr long kMaxUnansweredRequests = 16384;
  // Besides one for each pair that the link has had at once.
  static constexpr size_t kMaxFinalFrames = 65536;

  // `job` watches the socket, and calls serve().
  Multiplexer(FabricState& fabric, Job& job, int socket, Side side, const Address& local,
              const Address& peer);
  // Closes the pairs that are left.
  ~Multiplexer();

  std::unique_ptr<QueuePair> dial(QueuePairEvents& events);
  // Reads and writes. Gives 0, or the errno that has ended the link, as FrameReader::read() has them.
  int serve();
  void closePairs(int error);
  void checkForStall();

  // The rest is for pairs.
  Scheduler& scheduler() const { return fabric_.scheduler; }
  const Address& local() const { return local_; }
  const Address& peer() const { return peer_; }
  FrameWriter& writer() { return writer_; }
  void add(PairId id, Pair& pair);
  void remove(PairId id) { pairs_.erase(id); }
  void sendFinalFrame(const FrameHeader& header);
  void flush();

 private:
  std::byte* bufferFor(const FrameHeader& message) override;
  bool onFrame(const FrameHeader& header, Bytes body) override;
  bool onRequest(PairId id, Bytes request);
  Pair* find(PairId id) const;
  void write();
  void awaitRoom(bool wanted);
  void stopWriting(int error);

  FabricState& fabric_;
  Job& job_;
  const int socket_;
  const Address local_;
  const Address peer_;
  PairId nextId_;
  std::unordered_map<PairId, Pair*> pairs_;
  size_t mostPairs_ = 0;
  // Each unanswered request has a copy, so its use count limits them.
  const std::shared_ptr<void> requestToken_ = std::make_shared<bool>();
  FrameReader reader_{*this};
  FrameWriter writer_;
  StallDetector stallDetector_;
  IntrusiveQueue<Multiplexer>::Node stallCheckNode_{this};
  int writeError_ = 0;
  bool reading_ = false;  // what the handlers send meanwhile goes in one batch
  bool awaitsRoom_ = false;
};

}  // namespace sdp::tcp
