// What SDP needs of a network: connect reliable queue pairs, post work, poll completions.
//
// A fabric and all that it makes belong to one thread, and it outlives them. Events are raised only from
// inside Fabric::poll() and Fabric::onReadable(). A handler may call the queue pair or listener that raised
// it, but destroys nothing, except a request that it was just handed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fabric/address.h"
#include "fabric/failure.h"

namespace sdp {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline constexpr uint32_t kMaxPostedReceives = 64;
inline constexpr uint32_t kMaxReadsInFlight = 16;
inline constexpr uint32_t kMaxBufferSize = (1U << 20) + 16;
inline constexpr size_t kMaxRequestData = 56;
inline constexpr size_t kMaxReplyData = 196;
inline constexpr uint8_t kDeviceMaximum = 255;

// Memory that a queue pair can receive or Read into. On shm the peer can rewrite it at any moment.
struct Buffer {
  std::byte* data = nullptr;
  uint32_t size = 0;   // exactly what was asked for
  uint32_t token = 0;  // the fabric's own
};

// Where the peer may RDMA-Read.
struct RemoteRange {
  uint64_t address = 0;
  uint32_t key = 0;
};

// As asked for in options, and as in force in QueuePair::tuning(). All zero on shm.
struct Tuning {
  uint8_t ackTimeout = 0;
  uint8_t retryCount = 0;
  uint8_t rnrRetryCount = 0;
  uint8_t tos = 0;
  uint8_t responderResources = 0;  // Reads served at once, or kDeviceMaximum
  uint8_t initiatorDepth = 0;      // Reads issued at once, or kDeviceMaximum
};

struct DialOptions {
  Address peer{};
  Address local{};  // a wildcard address or port 0 leaves that part to the fabric
  Tuning tuning{};
  std::vector<uint32_t> allowUsers{};
};

struct ListenOptions {
  Address local{};  // never port 0
  bool ipv6Only = false;
  uint32_t backlog = 0;
  Tuning tuning{};
  std::vector<uint32_t> allowUsers{};

  bool covers(const Address& destination) const {
    if (!local.isWildcard()) return local.sameHost(destination);
    return local.family == destination.family || (local.family == Family::kIpv6 && !ipv6Only);
  }
};

class QueuePairEvents {
 public:
  // Dialling side: the route is known. Post receives, then call connect().
  virtual void onRouted() = 0;
  // Comes before any onReceive. `reply` is the acceptor's private data, perhaps zero-padded; it is empty on
  // the accepting side.
  virtual void onEstablished(Bytes reply) = 0;
  // The oldest posted buffer now holds a message, and is the caller's again. `length` <= buffer.size.
  virtual void onReceive(Buffer buffer, uint32_t length) = 0;
  // The oldest Read has filled its buffer, which is the caller's again.
  virtual void onRead(Buffer buffer) = 0;
  // Worth asking again after beginSend() gave nothing, or drained() said no.
  virtual void onSendProgress() = 0;
  // The last event. Every message that arrived has been raised before it. A peer that disconnects gives
  // {kBroken, ECONNRESET}. `will` is what a peer that died had last given to setWill().
  virtual void onClosed(const Failure& failure, std::optional<uint32_t> will) = 0;

 protected:
  ~QueuePairEvents() = default;
};

// One end of a connection. Destroying it disconnects without waiting: sends in flight may be lost, an exposed
// range is revoked, and the fabric takes back the buffers still posted once nothing can write to them.
// The caller first releases those it holds. Calls that can't report a failure raise onClosed later, and all
// calls stay harmless after it.
class QueuePair {
 public:
  virtual ~QueuePair() = default;

  // Dialling side, once, after onRouted.
  virtual void connect(Bytes request) = 0;
  // Accepting side: open(), post receives, accept(). Or reject(), before or after open(), and destroy.
  virtual Failure open(QueuePairEvents& events) = 0;
  virtual void accept(Bytes reply) = 0;
  // The dialler gets this cause if it is kBusy, kMemoryLimit or kLockedMemory, and otherwise kNoListener.
  virtual void reject(Cause cause) = 0;

  // Complete on a request, and on the dialling side from onEstablished.
  virtual Address localAddress() const = 0;
  virtual Address peerAddress() const = 0;
  // From onEstablished. Read back from the device, so not for a hot path.
  virtual Tuning tuning() const = 0;

  // Fills `buffer`, of at most kMaxBufferSize. A fabric that is short of memory refuses large sizes first.
  virtual Failure allocate(uint32_t size, Buffer& buffer) = 0;
  virtual void release(Buffer buffer) = 0;
  // At most kMaxPostedReceives at once. In place before any later send is seen by the peer.
  virtual void postReceive(Buffer buffer) = 0;

  // Room in which to build the next message: `wanted` bytes, or fewer but at least `least` (<= 64) if memory
  // is short. Empty if there is none now; then onSendProgress or onClosed follows. The caller has made sure
  // that the peer has a buffer of `wanted` bytes posted: otherwise the connection breaks.
  virtual MutableBytes beginSend(uint32_t least, uint32_t wanted) = 0;
  // Sends all of the room that beginSend() just gave.
  virtual void commitSend() = 0;
  // Hands over the work posted since the last flush, as one batch. Until then it may be held back.
  virtual void flush() = 0;
  // Whether every send has reached the peer, so that destroying this would lose nothing.
  virtual bool drained() = 0;

  // Lets this peer, and no other host, Read exactly `bytes` until revoke(). One range at a time, usable by
  // the time that any later send arrives. Nothing if the fabric can't, or can't now.
  virtual std::optional<RemoteRange> expose(Bytes bytes) = 0;
  // On return the memory is out of the peer's reach.
  virtual void revoke() = 0;
  // Reads `length` <= into.size bytes. At most kMaxReadsInFlight, and tuning().initiatorDepth, at once.
  virtual void postRead(Buffer into, uint32_t length, RemoteRange from) = 0;

  // Checks that the peer's host still answers; if not, onClosed follows with ETIMEDOUT.
  virtual void probe() = 0;
  // Leaves a word for the peer in case this process dies, on a fabric that can. Cheap. At first there is
  // none.
  virtual void setWill(std::optional<uint32_t> will) = 0;
};

class ListenerEvents {
 public:
  // Only requests that ListenOptions::covers, and for a loopback listener only from this host.
  // `request` is the dialler's private data, perhaps zero-padded.
  virtual void onRequest(std::unique_ptr<QueuePair> pair, Bytes request) = 0;
  // Its device has gone, and no more requests will come. The handler may destroy the listener.
  virtual void onListenerLost() {}

 protected:
  ~ListenerEvents() = default;
};

// Destroying it refuses new requests. Queue pairs that came from it live on.
class Listener {
 public:
  virtual ~Listener() = default;
};

class Fabric {
 public:
  virtual ~Fabric() = default;

  // One attempt, with no timeout of its own but the kernel's, which ends in {kTimeout, ETIMEDOUT}.
  virtual Opened<QueuePair> dial(const DialOptions& options, QueuePairEvents& events) = 0;
  virtual Opened<Listener> listen(const ListenOptions& options, ListenerEvents& events) = 0;

  // Raises a bounded batch of events, and says whether there were any. Idle, it makes no system call.
  virtual bool poll() = 0;
  // Call before sleeping on descriptor(). False if there is work already: poll, and arm again.
  virtual bool arm() = 0;
  // The same for the fabric's whole life. Set-up and disconnection may show only here, armed or not.
  virtual int descriptor() const = 0;
  virtual void onReadable() = 0;

  // While untidy(), call tidy() about once a second: it gives back what has lain unused since the last call.
  virtual bool untidy() const = 0;
  virtual void tidy() = 0;
};

}  // namespace sdp
