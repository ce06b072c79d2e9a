#pragma once

#include "sdp/framed/framed_stream.h"
#include "socket/profile.h"
#include "socket/rdma/registry.h"

namespace sdp::sockets {

// Finds the queue pairs of a stream between hosts.
//
// The client dials the server's RDMA port with an offer, which is rejected. Whichever process has accepted
// the connection then dials the client back with a claim, whose queue pair becomes the first path once both
// have given their framed::Proof. Later paths are dialled by whichever end finds that it has none.
//
// rdma_stream.cc has the offer and the claim, and rdma_stream_paths.cc the later paths.
class RdmaStream final : public framed::FramedStream {
 public:
  struct Parts {
    RdmaRegistry& registry;
    Fabric& fabric;
    std::shared_ptr<const Profile> profile;
    framed::TcpSocket& tcp;
    Owner& owner;
    Endpoints endpoints;
  };

  // It is declined if it has not begun its proof within `lifetime`. One of the next four comes first.
  RdmaStream(const Parts& parts, Time lifetime);
  ~RdmaStream() override;

  void offer(bool needsSdp);
  void awaitOffer();
  // After a leave: the end that stayed, and the new holder, which waits until it is the only one.
  void awaitClaim(const Secret& secret);
  void claim(const join::RejoinTicket& ticket, std::function<bool()> isSoleHolder);

  std::optional<join::RejoinTicket> rejoinTicket() const override;

  // From the registry, inside a fabric's event.
  void onOffer(const RdmaRegistry::Offer& offer);
  void onClaim(std::unique_ptr<QueuePair> pair, const framed::Request& request);
  void onPath(std::unique_ptr<QueuePair> pair, const framed::Request& request);

  // For its PeerRoutes. The addresses are the connection's own and then the peer's others.
  std::vector<Address> peerAddresses() const;
  void dialPath(const Address& address);
  bool isDialling() const;

 private:
  Time findPaths(Time now) override;
  framed::Welcome ownWelcome() override;
  void onWelcome(const framed::Welcome& welcome) override;

  bool listen();
  Time runOffer(Time now);
  void notify(framed::Request request, uint16_t port, const Secret& secret);
  bool triesAgainAfter(const Failure& answer, Time now);
  DialOptions dialOptions(const Address& peer) const;
  Time runClaims(Time now);
  void refuse(const Failure& why);
  void dialClaim(uint16_t port, const PortKey& key);
  uint64_t idOf(bool claimingEnd) const { return sipHash(secret_, claimingEnd ? 1 : 2); }
  Time runPaths(Time now);
  void takeAnswer(framed::Path& path);
  void stopSeeking();

  RdmaRegistry& registry_;
  std::shared_ptr<const Profile> profile_;
  Endpoints endpoints_;
  Time expiresAt_;
  Secret secret_{};  // of the stream; before that, of a rejoin
  resume::Contact peerContact_;
  Time retryAt_{};  // of an offer, or of a new holder's claim
  Time retryDelay_ = std::chrono::milliseconds(2);
  bool claims_ = false;
  bool listens_ = false;
  bool rejoins_ = false;

  std::shared_ptr<Destination> destination_;
  std::optional<PortKey> offeredKey_;
  uint32_t offersLeft_ = 7;
  bool needsSdp_ = false;
  bool offerDue_ = false;
  bool keyWanted_ = false;

  std::optional<RdmaRegistry::Offer> offer_;  // the latest
  bool claimDue_ = false;
  Failure refusal_;  // why this end can't use RDMA
  std::function<bool()> isSoleHolder_;

  PeerRoutes* routes_ = nullptr;  // while it lacks a path
  Time dialsEndAt_ = kNever;
  Time pathSince_{};
  Time seekAt_ = kNever;
  Time holdDown_{};
  uint32_t ownNumber_ = 0;
  uint32_t peerNumber_ = 0;
};

}  // namespace sdp::sockets
