// What SDP needs of a network: connect reliable queue pairs, post work, poll completions.
//
// One thread at a time uses a fabric and all that it makes, and it outlives them. Events are raised only from
// inside Fabric::poll() and Fabric::onReadable(). A handler may call the queue pair or listener that raised
// it, but destroys nothing, except a request that it was just handed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fabric/address.h"
#include "fabric/failure.h"
#include "fabric/secret.h"

namespace sdp {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline constexpr size_t kCacheLine = 64;
inline constexpr size_t kBulkSize = 8 << 10;
inline constexpr uint32_t kMaxPostedReceives = 64;
inline constexpr uint32_t kMaxReadsInFlight = 16;
inline constexpr uint32_t kSmallBufferSize = 2048 + 16;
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

// As asked for in options, and as in force in RdmaOperations::tuning(). All zero on shm.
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
  uint16_t redirectPort = 0;  // from the last attempt's Failure
  bool mayUseTcp = false;     // then the server may be a plain one, which must be sent nothing
};

struct ListenOptions {
  Address local{};  // never port 0
  bool ipv6Only = false;
  uint32_t backlog = 0;
  Tuning tuning{};  // with which its owner opens the requests
  // A descriptor that shows the right to the port, as os/port_credential.h has it. It outlives the listener.
  int credential = -1;
  bool shared = false;  // another listener may have the port already, and this one then joins it

  bool covers(const Address& destination) const {
    if (!local.isWildcard()) return local.sameHost(destination);
    return local.family == destination.family || (local.family == Family::kIpv6 && !ipv6Only);
  }
};

class SideChannel;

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
  // {kBroken, ECONNRESET}.
  virtual void onClosed(const Failure& failure) = 0;

 protected:
  ~QueuePairEvents() = default;
};

// The work of a queue pair on an RDMA adapter, beyond sending and receiving. It lives as long as the queue
// pair.
class RdmaOperations {
 public:
  // From onEstablished. Read back from the device, so not for a hot path.
  virtual Tuning tuning() const = 0;
  // Checks that the peer's host still answers; if not, onClosed follows with ETIMEDOUT.
  virtual void probe() = 0;

  // Lets this peer, and no other host, Read exactly `bytes` until revoke(). One range at a time, usable by
  // the time that any later send arrives. Nothing if the adapter can't, or can't now.
  virtual std::optional<RemoteRange> expose(Bytes bytes) = 0;
  // On return the memory is out of the peer's reach.
  virtual void revoke() = 0;
  // Reads `length` <= into.size bytes. At most kMaxReadsInFlight, and tuning().initiatorDepth, at once.
  virtual void postRead(Buffer into, uint32_t length, RemoteRange from) = 0;

  // Before any send: keep each send until the peer's end is sure to raise it. False if the adapter can't know
  // that.
  virtual bool keepSends() = 0;
  // While it keeps about so many bytes, beginSend() gives nothing.
  virtual void limitKeptSends(size_t /*most*/) {}
  // The sends that are still kept, oldest first. The peer may have had any number of them.
  virtual void forEachKeptSend(const std::function<void(Bytes)>& visit) = 0;

 protected:
  ~RdmaOperations() = default;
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
  virtual Failure open(QueuePairEvents& events, const Tuning& tuning) = 0;
  virtual void accept(Bytes reply) = 0;
  // The dialler gets this cause if it is kBusy, kMemoryLimit or kLockedMemory, kUnproven or kNoStream, and
  // otherwise kNoListener.
  virtual void reject(Cause cause) = 0;

  // Complete on a request, and on the dialling side from onEstablished.
  virtual Address localAddress() const = 0;
  virtual Address peerAddress() const = 0;

  // Fills `buffer`, of at most kMaxBufferSize. A fabric that is short of memory refuses large sizes first.
  virtual Failure allocate(uint32_t size, Buffer& buffer) = 0;
  virtual void release(Buffer buffer) = 0;
  // Whether its messages lie in memory that is shared with other connections, and only while they are unread.
  // A buffer then takes no more than kSmallBufferSize of its own, whatever its size. Settled by
  // onEstablished.
  virtual bool sharesMemory() { return false; }
  // Such a message takes up that memory until its buffer is posted, released or given to this, which updates
  // it.
  virtual void discardMessage(Buffer& /*buffer*/) {}
  // At most kMaxPostedReceives at once. In place before any later send is seen by the peer.
  virtual void postReceive(Buffer buffer) = 0;

  // Room in which to build the next message: `wanted` bytes, or fewer but at least `least` (<= 64) if memory
  // is short. Empty if there is none now; then onSendProgress or onClosed follows. The caller has made sure
  // that the peer has a buffer of `wanted` bytes posted: otherwise the connection breaks.
  virtual MutableBytes beginSend(uint32_t least, uint32_t wanted) = 0;
  // Fills a part of that room with at least kBulkSize bytes.
  virtual void copyBulk(MutableBytes to, Bytes from) { std::memcpy(to.data(), from.data(), from.size()); }
  // Sends all of the room that beginSend() just gave.
  virtual void commitSend() = 0;
  // Hands over the work posted since the last flush, as one batch. Until then it may be held back.
  virtual void flush() = 0;
  // Whether every send has reached the peer, so that destroying this would lose nothing.
  virtual bool drained() = 0;

  // What only one kind of fabric can do. The first is null on shared memory, and until onRouted or open().
  virtual RdmaOperations* rdma() { return nullptr; }
  virtual SideChannel* sideChannel() { return nullptr; }

  // The rest is for a stream that may move to another queue pair. The defaults suit a fabric where none can.

  // From onEstablished: stops both directions, without waiting for the peer, which sees a reset. Each message
  // that the peer no longer keeps is raised, and then onClosed.
  virtual void disconnect() {}
  // Later events go there. Not from inside one.
  virtual void setEvents(QueuePairEvents& /*events*/) {}
  // Whatever keeps other clients off the dialler's address and port, to hold for longer than this lives.
  virtual std::shared_ptr<void> takeAddressClaim() { return {}; }
};

// A request that the owner of a shared port has rejected, and has told the others of.
struct ForwardedRequest {
  Address local{};
  Address peer{};
  std::array<std::byte, kMaxRequestData> data{};
};

class ListenerEvents {
 public:
  // Only requests that ListenOptions::covers, and for a loopback listener only from this host.
  // `request` is the dialler's private data, perhaps zero-padded.
  virtual void onRequest(std::unique_ptr<QueuePair> pair, Bytes request) = 0;
  // The listeners that share its port have turned it away. No more requests will come.
  virtual void onListenerLost() {}
  virtual void onForwardedRequest(const ForwardedRequest& /*request*/) {}

 protected:
  ~ListenerEvents() = default;
};

// Destroying it refuses new requests. Queue pairs that came from it live on.
class Listener {
 public:
  virtual ~Listener() = default;

  // All the listeners that share a port have the same one, and the second tells each of them.
  virtual Secret secret() const { return {}; }
  virtual void forward(const ForwardedRequest& /*request*/) {}
  // False while none of its addresses has a device.
  virtual bool reachable() const { return true; }
  // Of one for resuming: the port that it chose, and the addresses at which other hosts can reach it now.
  virtual uint16_t port() const { return 0; }
  virtual std::vector<Address> addresses() const { return {}; }
};

class Fabric {
 public:
  virtual ~Fabric() = default;

  // One attempt, with no timeout of its own but the kernel's, which ends in {kTimeout, ETIMEDOUT}.
  virtual Opened<QueuePair> dial(const DialOptions& options, QueuePairEvents& events) = 0;
  virtual Opened<Listener> listen(const ListenOptions& options, ListenerEvents& events) = 0;
  // For streams that have lost their path: listens on a port of the fabric's choice, at each address, present
  // or to come, whose queue pairs can keep their sends. Null where there is no such thing.
  virtual Opened<Listener> listenForResume(ListenerEvents& /*events*/) { return {}; }

  // Raises a bounded batch of events, and says whether there were any. Idle, it makes no system call.
  virtual bool poll() = 0;
  // Call before sleeping on descriptor(). False if there is work already: poll, and arm again.
  virtual bool arm() = 0;
  // The same for the fabric's whole life. Set-up and disconnection may show only here, armed or not.
  virtual int descriptor() const = 0;
  virtual void onReadable() = 0;

  // While needsTrim(), call trim() about once a second: it gives back what has lain unused since the last
  // call.
  virtual bool needsTrim() const = 0;
  virtual void trim() = 0;
};

}  // namespace sdp
