#pragma once

#include <functional>

#include "engine/clock.h"
#include "sdp/framed/messages.h"
#include "sdp/stack.h"

namespace sdp::sockets {

// Delivers an offer or a refusal to a peer's RDMA port. No connection comes of it: the rejection is the
// answer. It outlives its stream, since that answer also tells whether the next stream is worth an offer.
class Notice final : public Task, private QueuePairEvents {
 public:
  using OnAnswer = std::function<void(const Failure& answer, Time now)>;

  Notice(Stack& stack, Fabric& fabric, const DialOptions& options, const framed::Request& request,
         const Secret& secret, OnAnswer onAnswer)
      : Task(stack), request_(request), secret_(secret), onAnswer_(std::move(onAnswer)) {
    Opened<QueuePair> dialled = fabric.dial(options, *this);
    pair_ = std::move(dialled.value);
    pair_ ? wakeAt(deadline_) : onClosed(dialled.failure);
  }

 private:
  // The kernel repeats a request that was lost once in this time.
  static constexpr Time kTimeout = std::chrono::seconds(6);

  void run(Time now) override {
    if (!answer_ && now < deadline_) return wakeAt(deadline_);
    onAnswer_(answer_ ? answer_ : Failure{Cause::kTimeout, ETIMEDOUT}, now);
    retire();
  }
  void onRouted() override {
    request_.signature = request_.sign(secret_, pair_->localAddress(), pair_->peerAddress(), false);
    pair_->connect(framed::encodeRequest(request_));
  }
  void onEstablished(Bytes) override {
    onClosed({Cause::kNoListener, ECONNREFUSED, "the RDMA program there does not speak SDP"});
  }
  void onReceive(Buffer, uint32_t) override {}
  void onRead(Buffer) override {}
  void onSendProgress() override {}
  void onClosed(const Failure& failure) override {
    if (!answer_) answer_ = failure;
    wake();
  }

  framed::Request request_;
  Secret secret_;
  OnAnswer onAnswer_;
  Time deadline_ = engine::steadyNow() + kTimeout;
  Failure answer_;
  std::unique_ptr<QueuePair> pair_;
};

}  // namespace sdp::sockets
