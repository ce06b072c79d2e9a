// A connection's set-up: its rdma_cm id, from resolving the address or taking the request to disconnecting.
#pragma once

#include <optional>

#include "fabric/verbs/async_id.h"
#include "fabric/verbs/fabric_state.h"
#include "fabric/verbs/loopback.h"

namespace sdp::verbs {

// Dialling: resolve(), onRoute, connect(), onConnected. Accepting: prepareToAccept(), accept(), onConnected.
// The owner makes the queue pair on id() before connect() or accept().
class CmConnection final : CmHandler {
 public:
  class Events {
   public:
    virtual void onRoute() = 0;
    // `reply` is empty on the accepting side. Not raised after confirmEstablished().
    virtual void onConnected(Bytes reply) = 0;
    // An empty `failure` stands for a plain reset.
    virtual void onFailure(Failure failure) = 0;
    virtual void onDeviceRemoved() = 0;
    // A bond has failed over. The connection may or may not have survived.
    virtual void onAddressMoved() = 0;

   protected:
    ~Events() = default;
  };

  CmConnection(FabricState& fabric, const Tuning& tuning, Events& events);
  // Owns the request's id, and takes the fabric's own bytes out of its private data.
  CmConnection(FabricState& fabric, CmEvent& request, Events& events);
  CmConnection(const CmConnection&) = delete;
  CmConnection& operator=(const CmConnection&) = delete;

  Failure resolve(const DialOptions& options);
  Failure connect(Bytes request);

  Failure prepareToAccept(const Tuning& tuning);
  Failure accept(Bytes reply);
  // Says whether there was still a request to reject.
  bool reject(Cause cause, uint16_t redirectPort = 0);
  bool followsRedirects() const { return followsRedirects_; }
  // For a message that has overtaken the handshake's last step, which may even be lost.
  void confirmEstablished();
  // The kernel refuses to go on with a request whose dialler has given up, with EINVAL and no event.
  static Failure acceptFailure(const Failure& failure);

  // Also answers the peer's disconnect, and stops the queue pair. Where that could wait, it is left to the
  // id's destruction.
  void disconnect();
  std::shared_ptr<void> takeAddressClaim();
  // Just before this is destroyed.
  void destroyWith(std::unique_ptr<DataPath> data) { id_->destroyWith(std::move(data)); }

  // Lowers the Read depths to what the device can do. Call before connect() or accept().
  void limitReadDepths(const Device& device);

  rdma_cm_id* id() const { return id_->get(); }
  bool accepting() const { return accepting_; }
  const Address& localAddress() const { return local_; }
  const Address& peerAddress() const { return peer_; }
  // As asked for, with the Read depths negotiated so far.
  const Tuning& tuning() const { return tuning_; }
  // A request names its own addresses, and a host that forges one can name any.
  bool claimsLoopbackFalsely() const { return !loopback_ && (local_.isLoopback() || peer_.isLoopback()); }

 private:
  enum class State : uint8_t {
    kResolving,
    kRouted,
    kRequested,
    kConnecting,  // rdma_connect or rdma_accept has been called
    kConnected,
    kDisconnected,
  };

  void onCmEvent(CmEvent& event) override;
  Failure bindFreePort(Address& source, const Address& server);
  Failure refusal(Failure failure);
  void onAddress();
  void onRoute();
  void onEstablished(const CmEvent& event);
  void limitReadDepths(uint8_t responderResources, uint8_t initiatorDepth);
  void startHandshake(decltype(Library::connect) call, Bytes privateData, BlockingCalls::Done done);

  FabricState& fabric_;
  Events& events_;
  State state_;
  const bool accepting_;
  Tuning tuning_;
  Address local_{};
  Address peer_{};
  std::optional<Loopback> loopback_;
  uint16_t dialledPort_ = 0;  // as the program named it, wherever a redirect has led
  bool redirected_ = false;
  bool followsRedirects_ = false;
  bool portIsExplicit_ = false;
  bool mayUseIwarp_ = true;
  std::unique_ptr<ClientPorts::Lease> port_;
  Descriptor addressClaim_;
  std::optional<AsyncId> id_;
};

}  // namespace sdp::verbs
