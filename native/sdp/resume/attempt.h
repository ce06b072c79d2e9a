#pragma once

#include "sdp/resume/resumable.h"

namespace sdp::resume {

// One request to the peer's listener for resuming, or the server's end of one, until its queue pair is fit to
// be a stream's path. The stream's present path is left alone meanwhile.
class Attempt final : private QueuePairEvents {
 public:
  enum class Outcome : uint8_t {
    kPending,
    kReady,     // the peer has shown the secret: see takePath()
    kAnswered,  // the peer has the stream, and that is all
    kNoStream,
    kRefused,  // nothing listens there, or not the peer
    kFailed,
  };

  // `owner` is woken when there is an outcome. Call dial() or accept() next.
  Attempt(Task& owner, Budget& budget, const Secret& secret, const Request& request, Time limit)
      : owner_(owner), account_(budget), secret_(secret), request_(request) {
    limit_.start(limit);
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() = default;

  void dial(Fabric& fabric, const DialOptions& options);
  // Safe inside the listener's event.
  void accept(std::unique_ptr<QueuePair> pair, const Tuning& tuning);

  Outcome outcome(Time now) {
    return outcome_ == Outcome::kPending && limit_.expired(now) ? Outcome::kFailed : outcome_;
  }
  uint32_t number() const { return request_.number; }
  bool accepted() const { return accepted_; }
  // The peer's address on this path.
  const Address& peer() const { return peer_; }
  Resumable::NewPath takePath() { return {std::move(pair_), request_.number, position_, peerPosted_}; }

 private:
  void onRouted() override;
  void onEstablished(Bytes reply) override;
  void onReceive(Buffer buffer, uint32_t length) override;
  void onRead(Buffer buffer) override { pair_->release(buffer); }
  void onSendProgress() override {}
  void onClosed(const Failure& failure) override;
  Failure postFirstBuffer();
  void finish(Outcome outcome);

  Task& owner_;
  Account account_;
  const Secret secret_;
  Request request_;
  Timeout limit_;
  Address peer_;
  Position position_;
  uint32_t peerPosted_ = 0;
  Outcome outcome_ = Outcome::kPending;
  bool accepted_ = false;
  std::unique_ptr<QueuePair> pair_;
};

}  // namespace sdp::resume
