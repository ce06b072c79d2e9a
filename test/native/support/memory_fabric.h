// A fabric in plain memory that forgives nothing which a real adapter or fabric.h would not.
//
//   MemoryNetwork network;
//   auto server = network.openFabric(), client = network.openFabric();
//   ...
//   CHECK(network.violations().empty());
//
// A network and all its fabrics belong to one thread.
#pragma once

#include <functional>
#include <string>

#include "fabric/fabric.h"
#include "fabric/os/descriptor.h"
#include "support/random.h"

namespace sdp::testing {

class MemoryFabric;
class MemoryListener;
class MemoryPair;

// All may change at any time. With the defaults, work is done the moment that it is flushed.
struct Conditions {
  bool delayed = false;  // nothing moves but by MemoryNetwork::step(), and the seed orders events
  uint32_t sendQueue = 128;
  uint32_t pollBatch = 64;   // events for each queue pair and poll
  uint32_t signalEvery = 1;  // with `delayed`: only one send in so many completes without being asked to
  bool losesAcks = false;    // with `delayed`: messages arrive, and their senders don't hear of it
  uint8_t readDepth = kMaxReadsInFlight;
  size_t lockedBytes = SIZE_MAX;  // for each fabric's buffers

  uint32_t shortRoomPercent = 0;    // beginSend() gives less than is wanted
  uint32_t lostRequestPercent = 0;  // a connection request is never answered
  uint32_t failPercent = 0;         // a fallible call fails: dial, listen, open, allocate or expose
  uint64_t failFrom = 0;            // so do the fallible calls with these numbers, counted from 1
  uint64_t failThrough = 0;
};

struct Counts {
  size_t buffers = 0;
  size_t bufferBytes = 0;
  size_t keys = 0;
  size_t pairs = 0;
  size_t listeners = 0;

  bool operator==(const Counts&) const = default;
};

struct Totals {
  uint64_t requests = 0;
  uint64_t sends = 0;
  uint64_t reads = 0;
  uint64_t fallibleCalls = 0;
  uint64_t failedCalls = 0;
};

enum class Rule : uint8_t {
  kNoReceivePosted,
  kShortBuffer,
  kQueueOverflow,
  kBadRead,  // a stale key, or out of range
  kBufferMisuse,
  kLeak,
  kCallOrder,
};

struct Violation {
  Rule rule;
  std::string what;
  Address local{};  // the queue pair that did it, if one did
  Address peer{};
};

class MemoryNetwork {
 public:
  explicit MemoryNetwork(uint64_t seed = 1);
  ~MemoryNetwork();

  // One process on `host`.
  std::unique_ptr<MemoryFabric> openFabric(const Address& host = Address::loopback(Family::kIpv4));

  // Moves one piece of work that is under way, chosen by the seed. False if there is none.
  bool step();

  // No packet passes to or from `host` until it is mended. A queue pair learns that by sending or probing.
  void cut(const Address& host);
  void mend(const Address& host);
  bool isCut(const Address& host) const;
  // The queue pairs whose own address `matches` fail at once, and their peers are told if a packet can pass.
  void breakPairs(const std::function<bool(const Address& local, const Address& peer)>& matches, int error);

  // Each also broke the connection on which it happened.
  const std::vector<Violation>& violations() const { return violations_; }
  const Counts& counts() const { return counts_; }
  const Totals& totals() const { return totals_; }

  Conditions conditions;
  // Sees each message as it is committed.
  std::function<void(const QueuePair& sender, Bytes message)> tap;
  // And each connection request.
  std::function<void(const QueuePair& sender, Bytes request)> requestTap;

 private:
  friend MemoryFabric;
  friend MemoryListener;
  friend MemoryPair;

  bool callFails();
  void deliverRequest(size_t index);
  MemoryFabric* hostOf(const Address& destination, MemoryFabric& from) const;

  Random random_;
  std::vector<MemoryFabric*> fabrics_;
  std::vector<MemoryListener*> listeners_;
  std::vector<MemoryPair*> pairs_;
  std::vector<std::unique_ptr<MemoryPair>> requests_;  // on their way to a listener
  std::vector<Address> cut_;
  std::vector<Violation> violations_;
  std::vector<std::byte> nowhere_;  // takes sends to a peer that has gone
  Counts counts_;
  Totals totals_;
  uint32_t lastKey_ = 0;
  uint32_t dials_ = 0;
  uint16_t resumeListeners_ = 0;
};

enum class Death : uint8_t {
  kDisconnected,  // the kernel disconnects, and sends in flight may be lost
  kVanished,      // the host is gone, which a peer learns only by sending or probing
};

class MemoryFabric final : public Fabric {
 public:
  MemoryFabric(MemoryNetwork& network, const Address& host);
  ~MemoryFabric() override;

  Opened<QueuePair> dial(const DialOptions& options, QueuePairEvents& events) override;
  Opened<Listener> listen(const ListenOptions& options, ListenerEvents& events) override;
  Opened<Listener> listenForResume(ListenerEvents& events) override;
  bool poll() override;
  bool arm() override;
  int descriptor() const override;
  void onReadable() override;
  bool needsTrim() const override { return false; }
  void trim() override {}

  // Another adapter. It reaches the addresses that have the same first two bytes.
  void addAddress(const Address& address) { others_.push_back(address); }
  // Cuts this process off. It gets no more events, and what it destroys afterwards goes unheard.
  void die(Death death);
  size_t bufferBytes() const { return bufferBytes_; }

 private:
  friend MemoryListener;
  friend MemoryNetwork;
  friend MemoryPair;

  bool has(const Address& address) const;
  Address sourceFor(const Address& destination) const;
  bool raiseRequest();
  bool hasEvents() const;
  void wake() {
    if (armed_) ring();
  }
  void ring();

  MemoryNetwork& network_;
  Address host_;
  std::vector<Address> others_;
  std::vector<MemoryPair*> pairs_;
  std::vector<std::unique_ptr<MemoryPair>> requests_;  // arrived, and not yet raised
  mutable Descriptor doorbell_;                        // made on demand: a simulation makes no system call
  size_t bufferBytes_ = 0;
  const MemoryPair* justHanded_ = nullptr;
  std::optional<Death> death_;
  bool raising_ = false;
  bool armed_ = false;
};

}  // namespace sdp::testing
