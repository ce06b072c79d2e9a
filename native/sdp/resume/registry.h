#pragma once

#include <map>

#include "sdp/resume/resumable.h"

namespace sdp::resume {

// One stack's resumable streams and their sessions. While it has any, it listens for their peers' requests.
// Destroy it after the stack, and before the fabrics.
class Registry final : private ListenerEvents {
 public:
  // All its ids and secrets come from `seed`, which must be unguessable.
  Registry(Stack& stack, Fabric& rdma, const Secret& seed) : stack_(stack), rdma_(rdma), seed_(seed) {}

  Fabric& rdma() const { return rdma_; }
  uint64_t newId() { return sipHash(seed_, ++drawn_); }
  Secret newSecret();

  // False if it can't. Otherwise add() a stream next.
  bool listen();
  // With the addresses of the same family as `own`, other than that.
  Contact contactFor(const Address& own) const;

  // False if its id is taken.
  bool add(Resumable& stream);
  Session& clientSession(const Address& local, const Address& server, uint64_t process);
  Session& serverSession(const Address& local, const Address& client, const Secret& secret);
  // Not from inside a fabric's event.
  void remove(const Resumable& stream);
  void remove(const Session& session);

 private:
  // Peers name their processes and secrets as they like, so each has a session only with its own address.
  struct SessionKey {
    Role role;
    Address local, peer;  // with the client's port left out
    uint64_t process;
    Secret secret;

    auto operator<=>(const SessionKey&) const = default;
  };

  void onRequest(std::unique_ptr<QueuePair> pair, Bytes bytes) override;
  Session& sessionFor(const SessionKey& key);
  void stopListeningIfUnused();

  Stack& stack_;
  Fabric& rdma_;
  const Secret seed_;
  uint64_t drawn_ = 0;
  const uint64_t process_ = newId();
  std::unique_ptr<Listener> listener_;
  std::map<std::pair<Role, uint64_t>, Resumable*> streams_;
  std::map<SessionKey, Session*> sessions_;
};

}  // namespace sdp::resume
