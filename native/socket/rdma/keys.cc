#include "socket/rdma/keys.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "fabric/os/random_id.h"
#include "fabric/os/socket_address.h"
#include "fabric/os/socket_option.h"
#include "sdp/wire.h"

namespace sdp::sockets {
namespace {

// A server reports the segment size less this, where both ends use timestamps.
constexpr int kTimestampOption = 12;
// Anyone can read a plain server's greeting, so that must not pass for a key.
constexpr std::string_view kGrantMagic = "SDP-KEY2";
// So that a user who once had the port soon stops being taken for its server.
constexpr Time kKeyLifetime = std::chrono::seconds(60);
constexpr Time kLongestFetch = std::chrono::seconds(5);

}  // namespace

void statePurpose(int socket, Purpose purpose) {
  setOption(socket, IPPROTO_TCP, TCP_MAXSEG, static_cast<int>(purpose));
}

Purpose purposeOf(int socket) {
  const int size = getOption(socket, IPPROTO_TCP, TCP_MAXSEG);
  for (const Purpose purpose :
       {Purpose::kFetchesKey, Purpose::kAwaitsSdp, Purpose::kAwaitsLong, Purpose::kNeedsSdp}) {
    if (size == static_cast<int>(purpose) || size + kTimestampOption == static_cast<int>(purpose))
      return purpose;
  }
  return Purpose::kOrdinary;
}

PortKey PortKey::derive(const Secret& listeners, uint64_t id) {
  const uint64_t first = sipHash(listeners, id);
  const uint64_t second = sipHash(listeners, std::as_bytes(std::span<const uint64_t>(std::array{id, id})));
  return {id, std::bit_cast<Secret>(std::array{first, second})};
}

void grantKey(int socket, const Secret& listeners) {
  const PortKey key = PortKey::derive(listeners, randomId());
  std::array<std::byte, 32> grant{};
  std::ranges::copy(std::as_bytes(std::span(kGrantMagic)), grant.begin());
  store(grant, 8, key.id);
  std::ranges::copy(key.secret, &grant[16]);
  // Some firewalls turn an urgent byte into an ordinary one, and would so put the proof's into a program's
  // stream. This one then spoils the key.
  send(socket, "!", 1, MSG_OOB | MSG_DONTWAIT | MSG_NOSIGNAL);
  send(socket, grant.data(), grant.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

KeyFetch::KeyFetch(Stack& stack, Poller& poller, const Endpoints& endpoints,
                   std::shared_ptr<Destination> destination)
    : Task(stack),
      poller_(poller),
      destination_(std::move(destination)),
      socket_(openTcpSocket(endpoints.remote.family)) {
  statePurpose(socket_.get(), Purpose::kFetchesKey);
  const bool started = bindTo(socket_.get(), endpoints.local.withPort(0)) &&
                       (connectTo(socket_.get(), endpoints.remote) || errno == EINPROGRESS) &&
                       poller_.watchChanges(socket_.get(), *this);
  destination_->isFetchingKey = true;
  giveUpAt_ = engine::steadyNow() + (started ? kLongestFetch : Time::zero());
  wake();
}

void KeyFetch::run(Time now) {
  // A worker that lacks sdp-net takes this for a client that has hung up.
  ended_ = ended_ || (nameOf(socket_.get(), getpeername) && shutdown(socket_.get(), SHUT_WR) == 0);
  while (got_ < grant_.size()) {
    const ssize_t count = recv(socket_.get(), &grant_[got_], grant_.size() - got_, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN)
      return now < giveUpAt_ ? wakeAt(giveUpAt_) : finish(now, "its TCP port sent no key in time");
    if (count <= 0) return finish(now, "its TCP port sent no key");
    got_ += count;
  }
  const bool isKey = std::ranges::equal(std::span(grant_).first(8), std::as_bytes(std::span(kGrantMagic)));
  finish(now, isKey ? nullptr : "its TCP port sent no key");
}

void KeyFetch::finish(Time now, const char* problem) {
  Destination& destination = *destination_;
  destination.isFetchingKey = false;
  if (problem != nullptr) {
    destination.backOff({Cause::kUnproven, ECONNREFUSED, problem}, now);
  } else {
    destination.lastKey = {.id = load<uint64_t>(grant_, 8)};
    std::ranges::copy(std::span(grant_).last(sizeof(Secret)), destination.lastKey->secret.begin());
    destination.keyExpiresAt = now + kKeyLifetime;
    destination.failures = 0;
  }
  retire();
}

}  // namespace sdp::sockets
