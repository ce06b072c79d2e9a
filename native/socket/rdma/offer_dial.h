#pragma once

#include "sdp/framed/messages.h"
#include "sdp/join/diversion.h"

namespace sdp::sockets {

// Delivers an offer to a server's RDMA port. No connection comes of it: the rejection is the answer.
class OfferDial final : private QueuePairEvents {
 public:
  OfferDial(Fabric& fabric, const DialOptions& options, const framed::Request& offer,
            join::Diversion::Owner& owner, Time deadline)
      : owner_(owner), offer_(offer), deadline_(deadline) {
    Opened<QueuePair> dialled = fabric.dial(options, *this);
    pair_ = std::move(dialled.value);
    if (!pair_) onClosed(dialled.failure);
  }

  // Empty until there is one. A listener with sdp-net answers kUnproven.
  Failure answer(Time now) const {
    return answer_ || now < deadline_ ? answer_ : Failure{Cause::kTimeout, ETIMEDOUT};
  }
  Time deadline() const { return deadline_; }

 private:
  void onRouted() override { pair_->connect(framed::encodeRequest(offer_)); }
  void onEstablished(Bytes) override {
    onClosed({Cause::kNoListener, ECONNREFUSED, "the RDMA program there does not speak SDP"});
  }
  void onReceive(Buffer, uint32_t) override {}
  void onRead(Buffer) override {}
  void onSendProgress() override {}
  void onClosed(const Failure& failure) override {
    if (!answer_) answer_ = failure;
    owner_.onWorkDue();
  }

  join::Diversion::Owner& owner_;
  framed::Request offer_;
  Time deadline_;
  Failure answer_;
  std::unique_ptr<QueuePair> pair_;
};

}  // namespace sdp::sockets
