// One end of a connection: a CmConnection that sets it up, and a DataPath that moves its messages.
// This class passes from one to the other, and owns the close.
#pragma once

#include <memory>

#include "fabric/verbs/cm_connection.h"
#include "fabric/verbs/data_path.h"

namespace sdp::verbs {

class Pair final : public QueuePair, CmConnection::Events, DataPath::Owner {
 public:
  // Dialling side. Call dial() next.
  Pair(FabricState& fabric, const Tuning& tuning, QueuePairEvents& events)
      : fabric_(fabric), events_(&events), cm_(fabric, tuning, *this) {}
  Failure dial(const DialOptions& options) { return cm_.resolve(options); }
  // Accepting side.
  Pair(FabricState& fabric, CmEvent& request) : fabric_(fabric), cm_(fabric, request, *this) {}
  ~Pair() override;

  void connect(Bytes request) override;
  Failure open(QueuePairEvents& events, const Tuning& tuning) override;
  void accept(Bytes reply) override;
  void reject(Cause cause) override;
  Address localAddress() const override { return cm_.localAddress(); }
  Address peerAddress() const override { return cm_.peerAddress(); }
  bool claimsLoopbackFalsely() const { return cm_.claimsLoopbackFalsely(); }
  bool followsRedirects() const { return cm_.followsRedirects(); }
  // In place of open(). Destroy it next.
  void redirect(uint16_t port) { cm_.reject(Cause::kRedirected, port); }

  // A caller that has a buffer, or room to send in, got it from the data path, which so exists.
  Failure allocate(uint32_t size, Buffer& buffer) override;
  void release(Buffer buffer) override { data_->release(buffer); }
  void postReceive(Buffer buffer) override { data_->postReceive(buffer); }
  MutableBytes beginSend(uint32_t, uint32_t wanted) override {
    return data_ ? data_->beginSend(wanted) : MutableBytes{};
  }
  void commitSend() override { data_->commitSend(); }
  void flush() override {
    if (data_) data_->flush();
  }
  bool drained() override { return !data_ || data_->drained(); }
  RdmaOperations* rdma() override { return data_.get(); }

  void disconnect() override { onFailure({}); }
  void setEvents(QueuePairEvents& events) override;
  std::shared_ptr<void> takeAddressClaim() override { return cm_.takeAddressClaim(); }

  // For those in FabricState::closing: whether every message that arrived has been raised, and then the last
  // event.
  bool readyToClose() const { return !data_ || data_->raisedEveryMessage(); }
  void raiseClosed();
  // For those in FabricState::nudgesLeft.
  void nudge() { data_->nudge(); }

 private:
  enum class State : uint8_t {
    kAlive,
    kClosing,  // in FabricState::closing
    kClosed,
  };

  void onRoute() override;
  void onConnected(Bytes reply) override;
  void onMessageBeforeStart() override;
  void onDeviceRemoved() override;
  void onAddressMoved() override {
    if (data_) data_->probe();
  }
  void onFailure(Failure failure) override;

  Failure openDataPath(QueuePairEvents& events);

  FabricState& fabric_;
  QueuePairEvents* events_ = nullptr;  // on the accepting side, from open()
  State state_ = State::kAlive;
  Failure failure_;
  CmConnection cm_;
  std::unique_ptr<DataPath> data_;  // from when the device is known
};

}  // namespace sdp::verbs
