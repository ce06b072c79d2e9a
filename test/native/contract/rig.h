// Two ends on one kind of fabric, and a record of what each was told.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "fabric/budget.h"
#include "fabric/verbs/verbs.h"
#include "support/memory_fabric.h"

namespace sdp::contract {

enum class Kind : uint8_t { kMemory, kShm, kVerbs };

// The address of an RDMA device of this host, from SDP_TEST_ADDRESS.
std::optional<Address> rdmaAddress();
// Whether that device is an iWARP one, which has no zero copy and takes no tuning.
bool onIwarp();

// Whether test/rdma/support/adapters.c makes the device behave as one of these.
bool adapterIs(std::initializer_list<std::string_view> families);

inline Bytes bytesOf(const std::string& text) { return std::as_bytes(std::span(text)); }
inline std::string textOf(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
// Differs with the seed, and at every offset.
std::string pattern(size_t length, uint32_t seed = 0);

struct End final : QueuePairEvents {
  std::unique_ptr<QueuePair> pair;
  bool routed = false;
  bool progressed = false;
  std::string request;
  std::optional<std::string> reply;
  std::vector<std::string> messages;
  std::vector<std::string> reads;
  std::optional<Failure> closed;

  void post(uint32_t count, uint32_t size);
  void read(uint32_t length, RemoteRange from);
  std::vector<std::string> keptSends() const;

  void onRouted() override { routed = true; }
  void onEstablished(Bytes data) override;
  void onReceive(Buffer buffer, uint32_t length) override;
  void onRead(Buffer buffer) override;
  void onSendProgress() override { progressed = true; }
  void onClosed(const Failure& failure) override;
};

struct Incoming final : ListenerEvents {
  std::unique_ptr<Listener> listener;
  std::vector<std::pair<std::unique_ptr<QueuePair>, std::string>> requests;

  void onRequest(std::unique_ptr<QueuePair> pair, Bytes request) override;
};

class Rig {
 public:
  explicit Rig(Kind kind);

  // Runs both fabrics as an event loop would, sleeping on their descriptors, so a lost wake-up fails the
  // test.
  void until(const std::function<bool()>& done);
  void listen();
  // Later dials go to that listener.
  void listenForResume();
  // Until it is routed or closed.
  void dial(End& end, const Address& peer);
  // Until it is refused, which fails the test if it gets through.
  Failure refusal(const Address& peer);
  void takeRequest(End& end);
  // Listens first if need be. Each end posts `count` buffers of `size` bytes.
  void connect(End& dialler, End& acceptor, uint32_t count = 7, uint32_t size = 2064);
  void connect(uint32_t count = 7, uint32_t size = 2064) { connect(client, server, count, size); }
  void connectKeepingSends(uint32_t count = 7);
  // One message, not yet flushed.
  void send(End& end, const std::string& message);
  // Exposes bytes of the client. As in the protocol, the server learns of them from a later message.
  RemoteRange advertise(Bytes bytes);
  // Sleeps between asks, so drained() must be followed by onSendProgress.
  void drain(End& end);

  const Kind kind;
  const bool iwarp = kind == Kind::kVerbs && onIwarp();
  verbs::Counters counters;
  Budget budget;
  testing::MemoryNetwork network;
  std::unique_ptr<Fabric> dialling;
  std::unique_ptr<Fabric> listening;
  DialOptions dialOptions;
  ListenOptions listenOptions;
  Incoming incoming;
  End client;
  End server;
};

}  // namespace sdp::contract

// doctest keeps only one of the cases that share a line and a name.
#define SDP_CASE_ON(name, body, kind, suite, skipped)                                    \
  TEST_CASE(name " (" suite ")" * doctest::test_suite(suite) * doctest::skip(skipped)) { \
    Rig rig(kind);                                                                       \
    body(rig);                                                                           \
  }
#define SDP_ON_MEMORY(name, body) SDP_CASE_ON(name, body, Kind::kMemory, "memory", false)
#define SDP_ON_SHM(name, body) SDP_CASE_ON(name, body, Kind::kShm, "shm", false)
#define SDP_ON_VERBS(name, body) SDP_CASE_ON(name, body, Kind::kVerbs, "verbs", !rdmaAddress())
#define SDP_ON_IB(name, body) SDP_CASE_ON(name, body, Kind::kVerbs, "verbs", !rdmaAddress() || onIwarp())
#define SDP_ON_READERS(name, body) SDP_ON_MEMORY(name, body) SDP_ON_IB(name, body)
#define SDP_ON_ADDRESSED(name, body) SDP_ON_MEMORY(name, body) SDP_ON_VERBS(name, body)
#define SDP_ON_ALL(name, body) SDP_ON_SHM(name, body) SDP_ON_ADDRESSED(name, body)
#define SDP_DEFINE_CASE(on, name, body) \
  static void body(Rig& rig);           \
  on(name, body) static void body(Rig& rig)

// A case, with `rig` in scope, for every fabric, for those with addresses and listeners, for those with RDMA
// Read, for those that keep sends, for verbs alone, or for InfiniBand and RoCE alone.
#define CONTRACT(name) SDP_DEFINE_CASE(SDP_ON_ALL, name, DOCTEST_ANONYMOUS(body))
#define ADDRESS_CONTRACT(name) SDP_DEFINE_CASE(SDP_ON_ADDRESSED, name, DOCTEST_ANONYMOUS(body))
#define READ_CONTRACT(name) SDP_DEFINE_CASE(SDP_ON_READERS, name, DOCTEST_ANONYMOUS(body))
#define RESUME_CONTRACT(name) SDP_DEFINE_CASE(SDP_ON_READERS, name, DOCTEST_ANONYMOUS(body))
#define VERBS_CASE(name) SDP_DEFINE_CASE(SDP_ON_VERBS, name, DOCTEST_ANONYMOUS(body))
#define IB_CASE(name) SDP_DEFINE_CASE(SDP_ON_IB, name, DOCTEST_ANONYMOUS(body))
