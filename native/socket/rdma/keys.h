// Any user can take the RDMA port that has a TCP port's number. So before a client sends anything of its own
// on a connection, it wants a claim signed with a key that it has fetched through the TCP port.
#pragma once

#include "engine/process_engine.h"
#include "fabric/os/peer_socket.h"

namespace sdp::sockets {

// A client tells a server what its connection is for by the segment size in its SYN. Only the connection's
// owner can set that, and the server can read it at the accept, so nobody else can have a connection held or
// hidden.
enum class Purpose : uint16_t {
  kOrdinary = 0,
  kFetchesKey = 619,
  kAwaitsSdp = 1239,   // its client waits for the join, so the server should too
  kAwaitsLong = 1235,  // the same, for a second or more
  kNeedsSdp = 1237,    // the same, but it does not allow TCP
};
void statePurpose(int socket, Purpose purpose);
Purpose purposeOf(int socket);

// A listener remembers no keys: the id in an offer is enough to make one again.
struct PortKey {
  static PortKey derive(const Secret& listeners, uint64_t id);

  uint64_t id = 0;
  Secret secret{};
};

// The server's part, on a connection that has come for a key.
void grantKey(int socket, const Secret& listeners);

// What a client knows of one server's address and port.
struct Destination {
  std::optional<PortKey> key(Time now) const { return now < keyExpiresAt ? lastKey : std::nullopt; }
  Failure refusalAt(Time now) const { return now < refusedUntil ? refusal : Failure{}; }
  // A host that ignores RDMA costs each try seconds, so that is remembered for longer.
  void onRefused(const Failure& why, Time now) {
    refuse(why, now + std::chrono::seconds(why.cause == Cause::kTimeout ? 60 : 1));
  }
  // For a failure that may be the server's stall: each in a row doubles the pause.
  void backOff(const Failure& why, Time now) {
    if (now >= refusedUntil) refuse(why, now + std::chrono::seconds(1 << std::min(failures++, 6U)));
  }
  void refuse(Failure why, Time until) {
    refusal = std::move(why);
    refusedUntil = until;
    lastKey.reset();
  }

  std::optional<PortKey> lastKey;
  Time keyExpiresAt{};
  Failure refusal;
  Time refusedUntil{};
  uint32_t failures = 0;  // in a row
  // While one stream finds out whether there is a listener, or a key is being fetched, the others wait.
  uint32_t unansweredOffers = 0;
  bool isFetchingKey = false;
};

// Fetches a key for a destination, in a TCP connection that the server's program never sees.
class KeyFetch final : public Task, private Poller::Watcher {
 public:
  KeyFetch(Stack& stack, Poller& poller, const Endpoints& endpoints,
           std::shared_ptr<Destination> destination);
  ~KeyFetch() override { poller_.forget(socket_.get()); }

 private:
  void onReadable() override { wake(); }
  void run(Time now) override;
  void finish(Time now, const char* problem);

  Poller& poller_;
  std::shared_ptr<Destination> destination_;
  Descriptor socket_;
  std::array<std::byte, 32> grant_{};
  size_t got_ = 0;
  Time giveUpAt_{};
  bool ended_ = false;
};

}  // namespace sdp::sockets
